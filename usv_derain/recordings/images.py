"""List and write image files."""

import re
import unicodedata
from pathlib import Path

import cv2

from usv_derain.core.frames import Bgr

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm")


def get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a key that sorts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", str(path).casefold())  # the numbers are at the odd indices
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def normalize_name(name: str) -> str:
    """Normalise case and Unicode form, in which file systems differ, so that names can be compared."""
    return unicodedata.normalize("NFC", name).casefold()


def list_files(directory: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """List the files with one of `suffixes` recursively, except hidden ones such as macOS's `._name.jpg`."""
    paths = [
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and path.is_file()
    ]
    return sorted(sorted(paths), key=get_natural_sort_key)


def write_image(path: Path, bgr: Bgr) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), bgr)[1].tobytes())
