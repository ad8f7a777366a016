"""`--out`: a command replaces only a file that it wrote itself, and that nobody has edited or trained on since."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tailfocus.data.cache_folder import cache_folder
from tailfocus.errors import BadInput, file_errors
from tailfocus.runs.folder import Run


def check_name(out: Path, suffixes: tuple[str, ...], run: Run) -> None:
    """Refuse a file of another kind, such as an image given by a slip, and the files and labels of `run`."""
    if out.suffix.lower() not in suffixes:
        raise BadInput(f"--out must end in {' or '.join(suffixes)}, not {out.name}")
    labels = Path(run.config()["data"].get("root") or run.folder)
    if out.resolve() in [path.resolve() for path in (*run.files, labels)]:
        raise BadInput(f"{out} is one of the run's own files; choose another name")


@contextmanager
def replacing(files: Sequence[Path], force: bool) -> Iterator[None]:
    """Check that `files` may be written inside this, and remember afterwards that we wrote them."""
    for file in files:
        if file.exists() and not force and not _receipt(file).exists():
            raise BadInput(f"{file} exists, and is not as this command left it; choose another name, or pass --force")
    yield
    with suppress(OSError):  # without a receipt the next command only has to ask
        for receipt in map(_receipt, files):
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def disown(file: Path) -> None:
    """Predictions that a run trains on are its labels from then on."""
    if file.suffix.lower() == ".csv":
        with suppress(OSError, BadInput):
            _receipt(file).unlink()


def _receipt(file: Path) -> Path:
    """An empty file in the cache, named by the content of a file that we wrote."""
    with file_errors("read", file), file.open("rb") as content:
        return cache_folder() / "written" / hashlib.file_digest(content, "sha1").hexdigest()
