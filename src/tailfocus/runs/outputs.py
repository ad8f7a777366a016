"""`--out`: a command replaces only a file that it wrote itself, and that nobody has edited since."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tailfocus.data import cache
from tailfocus.errors import BadInput, file_errors
from tailfocus.runs import Run


@contextmanager
def output(out: Path, suffixes: tuple[str, ...], run: Run, force: bool) -> Iterator[None]:
    """Check that `out` may be written inside this, and remember afterwards that we wrote it.

    The files of `run`, and its labels, are never replaced. With `force` any other file is.
    """
    if out.suffix.lower() not in suffixes:
        raise BadInput(f"--out must end in {' or '.join(suffixes)}, not {out.name}")
    labels = Path(run.config()["data"].get("root") or run.folder)
    if out.resolve() in [path.resolve() for path in (*run.files, labels)]:
        raise BadInput(f"{out} is one of the run's own files; choose another name")
    if out.exists() and not force and not _receipt(out).exists():
        raise BadInput(f"{out} exists, and was edited or not written by this command; choose another name, or --force")

    yield
    with suppress(OSError):  # without a receipt the next command only has to ask
        receipt = _receipt(out)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _receipt(file: Path) -> Path:
    """An empty file in the cache, named by the content of a file that we wrote."""
    with file_errors("read", file), file.open("rb") as content:
        return cache.folder() / "written" / hashlib.file_digest(content, "sha1").hexdigest()
