"""The manifest of `usv-derain dataset`: where each image comes from, and the labels that the model gave it."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from usv_derain.core.class_names import find_equivalent_class
from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import Size
from usv_derain.evaluation.label_files import FrameLabels

MANIFEST_NAME = "manifest.jsonl"
Split = Literal["train", "val"]
# Labelling tools drop the directories and add a prefix, so the name itself holds the source's hash and the split.
IMAGE_ID_PATTERN = re.compile(r"[0-9a-f]{8}-(?P<split>train|val)-\d{6,}")
# Labelling tools round coordinates.
BOX_TOLERANCE = 1e-3


class ManifestEntry(BaseModel):
    format_version: Literal[1] = 1
    image: str  # relative to the data set
    size: Size  # height, width
    split: Split
    source: str
    source_id: str
    topic: str | None
    frame: str
    frame_index: int
    stamp_ns: int | None
    labels: Literal["model-labelled"] = "model-labelled"
    detector: str
    reasons: list[str]
    rain: float
    haze: float
    # The labels as they were written: class names, and x1, y1, x2, y2 as fractions of the image.
    classes: list[str]
    boxes: list[tuple[float, float, float, float]]


def read_manifest(directory: Path) -> list[ManifestEntry]:
    path, entries = directory / MANIFEST_NAME, []
    for line_number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        try:
            entries += [ManifestEntry.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            cause = " ".join(map(str, (*error.errors()[0]["loc"], error.errors()[0]["msg"])))
            raise RecordingError(f"{path}, line {line_number}: not a manifest entry ({cause})") from None
    return entries


def write_manifest(directory: Path, entries: Iterable[ManifestEntry]) -> None:
    (directory / MANIFEST_NAME).write_text("".join(f"{entry.model_dump_json()}\n" for entry in entries), "utf-8")


def find_image_id(name: str | PurePath) -> re.Match[str] | None:
    return IMAGE_ID_PATTERN.search(PurePath(name).name)


class ModelLabelIndex:
    """Recognises labels that are still the model's. `path` is a data set, or up to two levels inside one."""

    def __init__(self, path: Path) -> None:
        directories = [each for each in (path, *path.absolute().parents[:2]) if (each / MANIFEST_NAME).is_file()]
        # Another tool's file of the same name is not an error here.
        is_ours = directories and b"model-labelled" in (directories[0] / MANIFEST_NAME).read_bytes()
        entries = read_manifest(directories[0]) if is_ours else []
        self._entries = {match[0]: entry for entry in entries if (match := find_image_id(entry.image))}

    def is_uncorrected(self, image_name: str, labels: FrameLabels, image_size: Size) -> bool:
        entry = self._entries.get(match[0]) if (match := find_image_id(image_name)) else None
        if entry is None:
            return False
        # Renaming `ship` to `vessel` corrects nothing.
        if Counter(find_equivalent_class(name, entry.classes) for name in labels.classes) != Counter(entry.classes):
            return False
        boxes = labels.scale_to_frame(image_size).scale_to_frame((1, 1)).boxes
        distances = np.abs(boxes[:, None] - np.reshape(entry.boxes, (-1, 4))).max(2)
        return bool((distances <= BOX_TOLERANCE).any(1).all())
