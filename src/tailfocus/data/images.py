"""Image files: finding them, and the one way that they become pixels, for training and prediction alike."""

import os
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageOps

from tailfocus.data.parallel import map_chunks
from tailfocus.errors import BadInput, file_errors

EXTENSIONS = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
NEEDS_CONVERTING = (".heic", ".heif")  # listed so that they are reported as unreadable, not passed over
SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
MAX_PIXELS = 200_000_000

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit would warn from 89 megapixels and refuse from 179


def is_image(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS + NEEDS_CONVERTING)


def visible(folder: str) -> list[os.DirEntry[str]]:
    """What is in `folder`, by name, without hidden files and the folders that operating systems make."""
    with file_errors("read", folder), os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in SYSTEM_FOLDERS]
    return sorted(shown, key=lambda entry: entry.name)


def find_images(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every image below `folder`, in a fixed order. Links are followed, but not in circles."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in visible(folder):
        if entry.is_dir():
            yield from find_images(entry.path, (*above, real))
        elif is_image(entry.name):
            yield entry.path


def decode(path: str, shape: tuple[int, ...]) -> np.ndarray:
    """The whole picture, upright, stretched to uint8 [height, width, channels]."""
    try:
        return _decode(path, shape)
    except Exception as error:  # Pillow's decoders raise a dozen kinds
        raise BadInput(f"cannot read {path}: {_reason(error)}") from error


def _decode(path: str, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    # Given a path, Pillow maps a rotated TIFF into memory with its sides swapped.
    with open(path, "rb") as stream, Image.open(stream, formats=FORMATS) as file:
        if file.width * file.height > MAX_PIXELS:
            raise BadInput(f"{file.width} x {file.height} is over {MAX_PIXELS // 10**6} megapixels")
        file.draft(None, (max(height, width),) * 2)  # a JPEG decodes several times faster at a fraction of its size
        ImageOps.exif_transpose(file, in_place=True)
        image = _eight_bits(file) if file.mode.startswith(("I", "F")) else file
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        mode = "RGB" if channels == 3 else "L"
        image = image if image.mode == mode else image.convert(mode)
        return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    pixels = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not 0 <= pixels.min() <= pixels.max() <= white:
        raise BadInput(f"its values are outside 0 to {white}; save it with 8 or 16 bits")
    return Image.fromarray(np.rint(pixels * np.float32(255 / white)).astype(np.uint8))


def try_decode(path: str, shape: tuple[int, ...]) -> np.ndarray | str:
    """The pixels, or the reason why the file is unreadable."""
    try:
        return decode(path, shape)
    except BadInput as error:
        return _reason(error.__cause__)


def _reason(error: BaseException | None) -> str:
    if isinstance(error, Image.UnidentifiedImageError):
        return f"not an image in one of the formats {', '.join(FORMATS)}"
    if isinstance(error, Image.DecompressionBombError):
        return f"over {MAX_PIXELS // 10**6} megapixels"
    return getattr(error, "strerror", None) or str(error)


def decode_all(paths: Iterable[str], shape: tuple[int, ...]) -> Iterator[np.ndarray | str]:
    """`try_decode` of each path, in order, on several threads."""
    return map_chunks(lambda chunk: [try_decode(path, shape) for path in chunk], paths, 32)
