"""Work spread over threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")


def map_chunks(function: Callable[[list[In]], list[Out]], items: Iterable[In], size: int) -> Iterator[Out]:
    """Call `function` on chunks of `size` items, and yield its results one by one, in order.

    Threads work only a few chunks ahead, so memory stays flat.
    """
    workers = min(os.cpu_count() or 1, 16)
    remaining = iter(items)
    ahead: deque[Future[list[Out]]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        while chunk := list(islice(remaining, size)):
            ahead.append(pool.submit(function, chunk))
            if len(ahead) > 2 * workers:
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()
