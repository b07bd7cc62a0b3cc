"""Match degraded images with their clean targets, in the directory layouts of the public data sets."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from usv_derain.core.errors import RecordingError
from usv_derain.recordings.images import list_files, normalize_name

# The words that mark an image's role in a file or directory name.
_CLEAN = "target|targets|gt|ground_truth|groundtruth|label|clean|clear|norain"
_DEGRADED = "input|inputs|rainy_image|rainy|rain|hazy|haze"
_ROLE_AFFIX = re.compile(rf"^(?:{_CLEAN}|{_DEGRADED})[-_]|[-_](?:{_CLEAN}|{_DEGRADED})$", re.IGNORECASE)
# Matches either role. The capture group is non-empty only for the clean one.
_ROLE_WORD = re.compile(rf"(?<![a-z])(?:({_CLEAN})|{_DEGRADED})(?![a-z])", re.IGNORECASE)


class TargetIndex:
    """The paths of clean images, looked up by the name of the degraded image."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths_by_key: dict[str, list[Path]] = {}
        for path in paths:
            self._paths_by_key.setdefault(_get_pair_key(path), []).append(path)

    def find_target(self, image_path: PurePath) -> Path | None:
        """`01_hazy.png` matches `01_GT.png`, `rain-001` matches `norain-001`, and `901_14.jpg` matches `901.jpg`."""
        key = _get_pair_key(image_path)
        scene_key = key.rpartition("_")[0]
        candidates = self._paths_by_key.get(key) or self._paths_by_key.get(scene_key, [])
        if len(candidates) > 1:
            # Several directories contain this name: use the one named like the image's directory.
            same_directory = [path for path in candidates if path.parent.name == image_path.parent.name]
            if len(same_directory) != 1:
                raise RecordingError(f"{image_path} matches both {candidates[0]} and {candidates[1]}")
            return same_directory[0]
        return candidates[0] if candidates else None


def find_pairs(directory: Path) -> list[tuple[Path, Path]]:
    """Return (degraded, clean) paths: from `input/` and `target/` or similar, or names like `01_hazy` and `01_GT`."""
    paths = list_files(directory)
    clean_paths = {path for path in paths if _is_clean(path.relative_to(directory))}
    if not clean_paths or len(clean_paths) == len(paths):
        raise RecordingError(f"{directory}: no pairs; expected input/ and target/ directories with the same file names")
    targets = TargetIndex(sorted(clean_paths))
    pairs = []
    for path in paths:
        if path not in clean_paths:
            target = targets.find_target(path)
            if target is None:
                raise RecordingError(f"{path} has no clean image of the same name")
            pairs.append((path, target))
    return pairs


def _is_clean(relative_path: PurePath) -> bool:
    """The innermost directory name with a role word decides; without one, the file name does."""
    for name in (*relative_path.parent.parts[::-1], relative_path.stem):
        if clean_captures := _ROLE_WORD.findall(name):
            return any(clean_captures)
    return False


def _get_pair_key(path: PurePath) -> str:
    return normalize_name(_ROLE_AFFIX.sub("", path.stem))
