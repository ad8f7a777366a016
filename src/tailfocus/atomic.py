"""Files that are whole or absent, whatever stops the process."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


@contextmanager
def writing(target: Path) -> Iterator[BinaryIO]:
    """Write beside `target`, then rename. A temporary folder could be on another file system, where moves tear."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write(target: Path, content: str | bytes | memoryview) -> None:
    with writing(target) as file:
        file.write(content.encode(errors="surrogateescape") if isinstance(content, str) else content)


def remove_partials(folder: Path, name: str = "") -> None:
    """Delete what a killed writer left of files that start with `name`. Hold the writers' lock."""
    for partial in folder.glob(f".{glob.escape(name)}*.partial"):
        partial.unlink()
