"""Files that are whole or absent, whatever stops the process."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from tailfocus.errors import file_errors


@contextmanager
def writing(target: Path) -> Iterator[BinaryIO]:
    """Write beside `target`, then rename. A temporary folder could be on another file system, where moves tear."""
    partial = target.with_name(f".{target.name}.{uuid4().hex[:8]}.partial")
    with file_errors("write", target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def write(target: Path, content: str | bytes | memoryview) -> None:
    """Replace `target` with `content` in one step. Text is written as UTF-8."""
    if isinstance(content, str):
        content = content.encode(errors="surrogateescape")  # a file name need not be valid Unicode
    with writing(target) as file:
        file.write(content)


def remove_partials(folder: Path, name: str = "") -> None:
    """Delete what a killed writer left of files that start with `name`. Hold the writers' lock."""
    for partial in folder.glob(f".{glob.escape(name)}*.partial"):
        partial.unlink()
