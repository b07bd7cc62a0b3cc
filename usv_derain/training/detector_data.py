"""Read an Ultralytics data set, or a labelling tool's export, without writing into it."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import get_size
from usv_derain.core.options import read_yaml
from usv_derain.evaluation.dataset_layout import YAML_SUFFIXES, get_label_path, resolve_split
from usv_derain.evaluation.label_directory import LabelLoader
from usv_derain.evaluation.label_files import NO_LABELS, read_yolo
from usv_derain.evaluation.yolo_names import read_names_file
from usv_derain.geometry.boxes import Boxes
from usv_derain.messages.encodings import read_image
from usv_derain.recordings.images import list_files
from usv_derain.training.detector_exports import is_validation_image, read_export
from usv_derain.training.sources import DatasetSplit, filter_readable, is_readable_image, split_train_validation

DETECTOR_LONG_SIDE = 640
CONFIG_STEMS = ("data", "dataset")


@dataclass(frozen=True)
class LabeledImage:
    path: Path
    boxes: Boxes  # x1, y1, x2, y2 as fractions of the image size, then the class ID
    sampling_weight: float = 1


def read_dataset(path: Path, image_directory: Path | None = None) -> tuple[list[str], DatasetSplit[LabeledImage]]:
    """Return the class names and the images. `path` is a YAML file, or the directory of a data set or an export."""
    config_path, config = _find_config(path)
    is_ultralytics = config_path == path or "train" in config
    if config_path and is_ultralytics and not image_directory and _has_own_images(config_path, config):
        class_names, images, validation = _read_ultralytics_dataset(config_path, config)
    else:
        root = config_path.parent if config_path else path
        class_names, loaders = read_export(root, image_directory)
        paths = filter_readable(list(loaders), is_readable_image, [root])
        images, validation = [_convert_labels(each, loaders[each], class_names) for each in paths], []
    if len({name.casefold() for name in class_names}) < len(class_names):
        raise RecordingError(f"{path}: two classes have the same name ({', '.join(class_names)})")
    if not validation and not all(is_validation_image(image.path) for image in images):
        validation = [image for image in images if is_validation_image(image.path)]
        images = [image for image in images if not is_validation_image(image.path)]
    if not any(len(image.boxes) for image in images):
        raise RecordingError(f"{path}: no training image has labels; expected them in labels/, beside images/")
    if not validation:
        return class_names, split_train_validation(images, lambda image: image.path)
    return class_names, DatasetSplit(images, validation)


def list_dataset_entries(path: Path) -> list[Path]:
    """Return the directories and image lists that a data set's YAML file names."""
    config_path, config = _find_config(path)
    if not (config_path and _has_own_images(config_path, config)):
        return []
    return [entry for key in ("train", "val") for entry in resolve_split(config_path, config, key)]


def _find_config(path: Path) -> tuple[Path | None, dict[str, Any]]:
    if path.suffix.lower() == ".zip" and path.is_file():
        return None, {}
    # An archive of a directory has one more level.
    files = [*path.glob("*"), *path.glob("*/*")] if path.is_dir() else []
    candidates = [each for each in files if each.stem.lower() in CONFIG_STEMS and each.suffix.lower() in YAML_SUFFIXES]
    config_path = next(iter(candidates), None) if path.is_dir() else path
    return config_path, read_yaml(config_path) if config_path else {}


def _has_own_images(config_path: Path, config: dict[str, Any]) -> bool:
    """False for CVAT's exports, whose image lists start with `data/` and may have any subset's name."""
    lists = [
        config_path.parent / entry for entry in config.values() if isinstance(entry, str) and entry.endswith(".txt")
    ]
    first_paths = [path for each in lists if each.is_file() for path in _list_image_paths(each)[:1]]
    return not any(path.is_relative_to(config_path.parent / "data") and not path.exists() for path in first_paths)


def _read_ultralytics_dataset(
    path: Path, config: dict[str, Any]
) -> tuple[list[str], list[LabeledImage], list[LabeledImage]]:
    if not config.get("names") or not config.get("train"):
        raise RecordingError(f"{path}: an Ultralytics data set needs `names` and `train`")
    names_by_id = dict(sorted(read_names_file(path).items()))

    def read_split(key: str) -> list[LabeledImage]:
        input_paths = resolve_split(path, config, key)
        image_paths = [image_path for input_path in input_paths for image_path in _list_image_paths(input_path)]
        return [
            LabeledImage(image_path, _read_labels(image_path, list(names_by_id)))
            for image_path in filter_readable(image_paths, is_readable_image, input_paths)
        ]

    return list(names_by_id.values()), _assign_sampling_weights(read_split("train"), config, path), read_split("val")


def _convert_labels(image_path: Path, load_labels: LabelLoader | None, class_names: list[str]) -> LabeledImage:
    labels = load_labels() if load_labels else NO_LABELS
    for name in set(labels.classes) - set(class_names):
        raise RecordingError(f"{image_path}: its label's class {name} is not one of {', '.join(class_names)}")
    labels = labels if labels.size else labels.scale_to_frame(get_size(read_image(image_path)))
    return LabeledImage(
        image_path, np.c_[labels.scale_to_frame((1, 1)).boxes, list(map(class_names.index, labels.classes))]
    )


def _assign_sampling_weights(images: list[LabeledImage], config: dict[str, Any], path: Path) -> list[LabeledImage]:
    """Sample each source in proportion to its `source_weights` entry times the square root of its image count."""
    source_weights = config.get("source_weights")
    if source_weights is None:
        return images
    if not isinstance(source_weights, dict) or not all(
        isinstance(weight, int | float) and 0 < weight < np.inf for weight in source_weights.values()
    ):
        raise RecordingError(
            f"{path}: source_weights must map file name prefixes to positive numbers, not {source_weights}"
        )
    sources = [image.path.name.split("_")[0] for image in images]
    image_counts = Counter(sources)
    return [
        replace(image, sampling_weight=source_weights.get(source, 1) / image_counts[source] ** 0.5)
        for image, source in zip(images, sources, strict=True)
    ]


def _list_image_paths(path: Path) -> list[Path]:
    """List a directory, or read a text file with one image path per line."""
    if path.is_dir():
        return list_files(path)
    return [path.parent / line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _read_labels(image_path: Path, class_ids: list[int]) -> Boxes:
    """The class column of the result indexes `class_ids`, which are sorted and may have gaps."""
    label_path = get_label_path(image_path).with_suffix(".txt")
    label_path = label_path if label_path.exists() else label_path.with_suffix(".TXT")
    boxes = read_yolo(label_path) if label_path.exists() else np.zeros((0, 5))
    for class_id in np.setdiff1d(boxes[:, 4], class_ids):
        raise RecordingError(
            f"{label_path}: class ID {class_id:.0f} is out of range for the data set's {len(class_ids)} names"
        )
    return np.c_[boxes[:, :4], np.searchsorted(class_ids, boxes[:, 4])]
