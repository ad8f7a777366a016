"""Which files count as images."""

from functools import cache

from PIL import Image

COMMON = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
# Pillow recognises these, but leaves them to another program (such as Ghostscript) or can't decode them.
NOT_DECODED = ("EPS", "IPTC", "WMF", "MPEG", "BUFR", "GRIB", "HDF5")
NEEDS_CONVERTING = (".heic", ".heif")  # a phone's photos: they stop a run as unreadable


@cache
def formats() -> tuple[str, ...]:
    """Pillow's names of the formats that are read, in the order to try them."""
    Image.init()
    others = [name for name in Image.ID if name not in COMMON + NOT_DECODED]
    return (*COMMON, *others)


@cache
def _extensions() -> tuple[str, ...]:
    readable = (*formats(), "MPO")  # the JPEG reader opens MPO
    known = [extension for extension, name in Image.registered_extensions().items() if name in readable]
    return (*known, *NEEDS_CONVERTING)


def is_image(name: str) -> bool:
    """Whether a file's name ends as an image's does."""
    return name.lower().endswith(_extensions())
