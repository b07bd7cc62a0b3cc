"""The class names of YOLO labels: from the export's names file or, without one, from the detector's class order."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from usv_derain.core.class_names import is_buoy_name
from usv_derain.core.errors import RecordingError
from usv_derain.core.options import read_yaml
from usv_derain.evaluation.label_files import read_yolo
from usv_derain.recordings.images import list_files

# In order of precedence.
NAMES_FILES = ("classes.txt", "obj.names", "classes.names", "data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
# The label directories of Ultralytics, Roboflow and CVAT exports, relative to the directory of the names file.
EXPORT_LAYOUT_PATTERN = re.compile(r"labels(/[^/]+)?|(train|val|test)[^/]*/labels|obj_[^/]+_data", re.IGNORECASE)


@dataclass(frozen=True)
class YoloNames:
    # An id that has no entry is named by its digits.
    names_by_id: dict[int, str]
    # States the origin of the names in the report.
    note: str | None = None


def read_yolo_names(label_path: Path) -> YoloNames | None:
    """Read the nearest names file of a label file or directory. Return None if there is none."""
    for files in _list_candidate_files(label_path):
        for file_name in NAMES_FILES:
            paths = [path for path in files if path.name.lower() == file_name]
            if names_by_id := _merge_names_files(paths):
                return YoloNames(names_by_id, f"Label class names are read from {paths[0]}.")
    return None


def list_names_files(label_path: Path) -> list[Path]:
    """Return every file that `read_yolo_names` may read."""
    return [path for files in _list_candidate_files(label_path) for path in files if path.name.lower() in NAMES_FILES]


def infer_yolo_names(class_ids: Sequence[int], get_detector_classes: Callable[[], Sequence[str]]) -> YoloNames:
    """Name the class ids in the detector's order if that order can apply and has a buoy; otherwise all are ships."""
    if not any(class_ids):
        return YoloNames({})
    detector_classes = get_detector_classes()
    names_by_id = {class_id: name for class_id, name in enumerate(detector_classes) if class_id in class_ids}
    prefix, id_list = "The labels have no names file, ", ",".join(map(str, class_ids))
    # A single id is more often a ship class that is numbered from 1 than a data set of only buoys.
    if len(names_by_id) == len(class_ids) > 1 and any(map(is_buoy_name, names_by_id.values())):
        assignments = ", ".join(f"{class_id} is {name}" for class_id, name in names_by_id.items())
        return YoloNames(
            names_by_id,
            f"{prefix}so their class ids take the detector's order: {assignments}. "
            f"If all are ships, pass --label-classes {id_list}; for other names, add a classes.txt.",
        )
    return YoloNames(
        {},
        f"{prefix}and the detector's class order does not identify a buoy among the ids {id_list}. "
        "To name the classes, add a classes.txt.",
    )


def collect_class_ids(label_files: Iterable[Path]) -> list[int]:
    class_ids: set[int] = set()
    for path in label_files:
        with suppress(RecordingError, OSError):  # reported later if a frame matches the file
            class_ids.update(map(int, read_yolo(path)[:, 4]))
    return sorted(class_ids)


def _list_candidate_files(label_path: Path) -> Iterator[list[Path]]:
    """Yield the files under the label directory, then those in each parent that is the root of an export."""
    label_path = Path(os.path.abspath(label_path))  # removes `..`, but keeps a symbolic link in its export
    directory = label_path if label_path.is_dir() else label_path.parent
    suffixes = tuple(Path(name).suffix for name in NAMES_FILES)
    yield list_files(directory, suffixes) if label_path.is_dir() else sorted(directory.glob("*.*"))
    for parent in directory.parents[:2]:
        if EXPORT_LAYOUT_PATTERN.fullmatch(directory.relative_to(parent).as_posix()):
            yield sorted(parent.glob("*.*"))


def _merge_names_files(paths: Sequence[Path]) -> dict[int, str]:
    """Labelling tools write one names file per directory. Raises `RecordingError` if the files conflict."""
    entries: dict[int, tuple[str, Path]] = {}
    for path in paths:
        for class_id, name in read_names_file(path).items():
            first_name, first_path = entries.setdefault(class_id, (name, path))
            if name.casefold() != first_name.casefold():
                raise RecordingError(
                    f"{path}: class {class_id} is {name!r}, but {first_name!r} in {first_path}; "
                    "evaluate the directories as separate inputs"
                )
    return {class_id: name for class_id, (name, _) in entries.items()}


def read_names_file(path: Path) -> dict[int, str]:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(line.strip() for line in path.read_text("utf-8-sig", "replace").strip().splitlines()))
    names = read_yaml(path).get("names") or []
    if isinstance(names, str):
        return {0: names}
    if isinstance(names, list | dict) and None in (names.values() if isinstance(names, dict) else names):
        raise RecordingError(f"{path}: a class in `names` has no name: {names!r}")
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(str(class_id).isdecimal() for class_id in names):
        return {int(class_id): str(name) for class_id, name in names.items()}
    raise RecordingError(f"{path}: `names` must be a list, or a mapping from class id to name, not {names!r}")
