"""Parsers for YOLO text, COCO JSON and Pascal VOC XML."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import Size
from usv_derain.geometry.boxes import Boxes


@dataclass(frozen=True)
class FrameLabels:
    """Boxes in an image of `size`, which is (1, 1) for normalised coordinates and None for the frame's own pixels."""

    boxes: Boxes
    classes: tuple[str, ...]
    size: Size | None = None
    # Of each box, an id that the same object has in other frames; or empty.
    ids: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not np.isfinite(self.boxes).all() or (self.boxes[:, 2:] < self.boxes[:, :2]).any():
            raise ValueError("a box has a negative size, or a non-finite coordinate")

    def scale_to_frame(self, frame_size: Size) -> "FrameLabels":
        """Return the labels in the pixels of a frame. Scaling them again follows a resized frame."""
        scale_xy = np.divide(frame_size, self.size or frame_size)[::-1]
        return replace(self, boxes=self.boxes * np.tile(scale_xy, 2), size=frame_size)


NO_LABELS = FrameLabels(np.zeros((0, 4)), ())


def read_yolo(path: Path) -> Boxes:
    """Return rows of normalised x1, y1, x2, y2 and the class id. A polygon is reduced to its bounding box."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise RecordingError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    rows = []
    for line_number, line in enumerate(lines, 1):
        if tokens := line.partition("#")[0].split():
            try:
                rows.append(_parse_yolo_row([float(token) for token in tokens]))
            except ValueError as error:
                raise RecordingError(
                    f"{path}, line {line_number}: {error}; expected `class x y width height`"
                ) from None
    return np.array(rows, float).reshape(-1, 5)


def _parse_yolo_row(numbers: list[float]) -> list[float]:
    class_id, *values = numbers
    if not (class_id >= 0 and class_id.is_integer()):
        raise ValueError(f"the class id must be a non-negative integer, not {class_id}")
    if not all(-0.05 <= value <= 1.05 for value in values):
        raise ValueError(f"coordinates must be normalised to the range 0 to 1, not {values}")
    if len(values) in (4, 5):  # the fifth value is a detector's confidence
        x, y, width, height = values[:4]
        if min(width, height) < 0:
            raise ValueError(f"the box has a negative size ({width} x {height})")
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2, class_id]
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"the line has {len(numbers)} numbers")
    return [min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]), class_id]


def read_coco(path: Path) -> dict[str, FrameLabels]:
    """Return the labels by image file name. Crowd annotations are ignored."""
    try:
        content = json.loads(path.read_bytes())
        class_names = {category["id"]: str(category["name"]) for category in content.get("categories", [])}
        rows: dict[object, list[tuple[list[float], str]]] = {image["id"]: [] for image in content["images"]}
        for annotation in content["annotations"]:
            if not annotation.get("iscrowd"):
                x, y, width, height = map(float, annotation["bbox"])
                class_id = annotation.get("category_id", 0)
                class_name = class_names.get(class_id, str(class_id))
                rows[annotation["image_id"]].append(([x, y, x + width, y + height], class_name))
        labels_by_name = {}
        for image in content["images"]:
            file_name = image["file_name"].replace("\\", "/")
            labels_by_name[file_name] = _make_frame_labels(rows[image["id"]], image.get("height"), image.get("width"))
        return labels_by_name
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise RecordingError(f"{path}: not COCO JSON ({type(error).__name__}: {error})") from None


def read_voc(path: Path) -> FrameLabels:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"the root element is <{root.tag}>")
        rows = [
            (
                [float(element.findtext(f"bndbox/{corner}", "")) for corner in ("xmin", "ymin", "xmax", "ymax")],
                element.findtext("name", "").strip(),
            )
            for element in root.findall("object")
        ]
        return _make_frame_labels(rows, root.findtext("size/height"), root.findtext("size/width"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise RecordingError(f"{path}: not Pascal VOC XML ({error})") from None


def _make_frame_labels(
    rows: list[tuple[list[float], str]], height: str | float | None, width: str | float | None
) -> FrameLabels:
    size = int(float(height or 0)), int(float(width or 0))
    boxes = np.array([box for box, _ in rows], float).reshape(-1, 4)
    return FrameLabels(boxes, tuple(name for _, name in rows), size if min(size) > 0 else None)
