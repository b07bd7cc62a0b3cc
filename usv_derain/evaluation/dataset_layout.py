"""The paths of an Ultralytics data set."""

from pathlib import Path
from typing import Any

from usv_derain.core.errors import RecordingError

LABEL_SUFFIXES = (".txt", ".xml", ".json")
YAML_SUFFIXES = (".yaml", ".yml")


def resolve_split(path: Path, config: dict[str, Any], key: str) -> list[Path]:
    """Return the directories and image lists of one split. `config` is the content of the YAML file `path`."""
    entries, root = config.get(key) or [], path.parent / str(config.get("path") or "")
    entries = entries if isinstance(entries, list) else [entries]
    # A data set that was copied from another machine keeps that machine's `path`.
    return [_resolve_entry(root if root.is_dir() else path.parent, str(entry)) for entry in entries]


def get_label_path(image_path: Path) -> Path:
    """Replace the last `images` in the path of an image or directory with `labels`."""
    return Path("/labels/".join(f"{image_path.absolute()}/".rsplit("/images/", 1)))


def _resolve_entry(root: Path, entry: str) -> Path:
    # Roboflow exports write ../train/images for a directory that is beside the YAML file.
    for path in (root / entry, root / entry.removeprefix("../")):
        if path.exists():
            return path
    raise RecordingError(f"{root / entry}: no such directory or image list file")
