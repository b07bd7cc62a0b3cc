"""Locate the storage files of a bag."""

from pathlib import Path

from usv_derain.recordings.images import get_natural_sort_key

BAG_SUFFIXES = (".bag", ".db3", ".mcap", ".zstd", ".active")


def list_bag_files(path: Path) -> list[Path]:
    files = [file for file in path.iterdir() if not file.name.startswith(".")] if path.is_dir() else [path]
    storage_files = [file for file in files if file.suffix.lower() in BAG_SUFFIXES and file.is_file()]
    return sorted(storage_files, key=get_natural_sort_key)
