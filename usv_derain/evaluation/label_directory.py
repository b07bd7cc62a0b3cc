"""Read the label files under a directory, in whichever format they are."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from usv_derain.evaluation.dataset_layout import LABEL_SUFFIXES
from usv_derain.evaluation.label_files import FrameLabels, read_coco, read_voc, read_yolo
from usv_derain.recordings.images import list_files

NON_LABEL_STEM_PATTERN = re.compile("classes|readme|notes", re.IGNORECASE)
# A malformed YOLO file is an error only when a frame matches it, because it may be an unrelated text file.
LabelLoader = Callable[[], FrameLabels]


@dataclass(frozen=True)
class LabelFiles:
    loaders: dict[Any, LabelLoader]  # by file name, image name or stamp
    classes: set[str]
    # True if an image that has no entry is unlabelled, and not empty.
    lists_every_image: bool = False

    @classmethod
    def from_labels(cls, labels_by_key: Mapping[Any, FrameLabels], lists_every_image: bool = False) -> "LabelFiles":
        classes = {name for labels in labels_by_key.values() for name in labels.classes}
        return cls({key: partial(labels_by_key.__getitem__, key) for key in labels_by_key}, classes, lists_every_image)


def read_label_files(path: Path, resolve_yolo_names: Callable[[Sequence[Path]], Mapping[int, str]]) -> LabelFiles:
    """Read the label format with the most files under `path`."""
    root = path if path.is_dir() else path.parent
    files = list_files(path, LABEL_SUFFIXES) if path.is_dir() else [path]
    by_suffix = {suffix: [file for file in files if file.suffix.lower() == suffix] for suffix in LABEL_SUFFIXES}
    by_suffix[".txt"] = [file for file in by_suffix[".txt"] if not NON_LABEL_STEM_PATTERN.match(file.stem)]
    suffix, label_files = max(by_suffix.items(), key=lambda item: len(item[1]))
    if suffix == ".txt":
        names = resolve_yolo_names(label_files)
        loaders: dict[str, LabelLoader] = {
            str(file.relative_to(root)): partial(_load_yolo_labels, file, names) for file in label_files
        }
        return LabelFiles(loaders, set(names.values()))
    labels_by_name: dict[str, FrameLabels] = {}
    for file in label_files:
        labels_by_name |= read_coco(file) if suffix == ".json" else {str(file.relative_to(root)): read_voc(file)}
    return LabelFiles.from_labels(labels_by_name, suffix == ".json")


def _load_yolo_labels(path: Path, names_by_id: Mapping[int, str]) -> FrameLabels:
    rows = read_yolo(path)
    classes = tuple(names_by_id.get(class_id, str(class_id)) for class_id in map(int, rows[:, 4]))
    return FrameLabels(rows[:, :4], classes, (1, 1))
