"""Compose scenes of mid-range traffic, which the photographs lack, from photographs of single ships."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from usv_derain.core.errors import RecordingError
from usv_derain.core.frames import Bgr
from usv_derain.evaluation.label_files import read_yolo
from usv_derain.geometry.boxes import Boxes
from usv_derain.messages.encodings import read_image
from usv_derain.training.crops import Rng, sample_item, sample_log_uniform_scalar

WIDTH, HEIGHT = 640, 384
SOURCE_REPEAT_COUNTS = {"portrait": 1, "pixabay": 3, "coco": 2}
Ship = tuple[Path, Boxes]  # an image, and its one box as x1, y1, x2, y2 fractions


def generate_fleets(ships_directory: Path, count: int) -> Iterator[tuple[Bgr, Boxes]]:
    """Yield `count` scenes with their label rows."""
    ships = []
    for source, repeat_count in SOURCE_REPEAT_COUNTS.items():
        for path in sorted(ships_directory.glob(f"images/{source}_*")):
            boxes = read_yolo(ships_directory / f"labels/{path.stem}.txt")
            if len(boxes) == 1 and boxes[0, 4] == 0:
                ships += [(path, boxes[0, :4].clip(0, 1))] * repeat_count
    backgrounds = [(path, box) for path, box in ships if max(box[0], 1 - box[2]) > 0.14 and 0.35 < box[3] < 0.85]
    if count and not backgrounds:
        raise RecordingError(f"--fleets {count}: no image has a single ship beside open water; pass --fleets 0")
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield _compose_fleet(rng, ships, *_extract_background(rng, sample_item(rng, backgrounds)))


def _extract_background(rng: Rng, ship: Ship) -> tuple[Bgr, float]:
    """Return the sky and sea beside `ship`, extended by reflection, and the row of its waterline."""
    image, (left, _, right, bottom) = read_image(ship[0]), ship[1]
    margin = int((max(left, 1 - right) - 0.03) * image.shape[1])
    strip: Any = image[:, 2:margin] if left > 1 - right else image[:, -margin:-2]
    strip = cv2.resize(strip, (int(strip.shape[1] * rng.uniform(1, 3)), HEIGHT))
    return np.pad(strip, ((0, 0), (0, WIDTH), (0, 0)), mode="reflect")[:, :WIDTH].copy(), bottom * HEIGHT


def _compose_fleet(rng: Rng, ships: list[Ship], scene: Bgr, waterline: float) -> tuple[Bgr, Boxes]:
    is_occupied, labels = np.zeros((HEIGHT, WIDTH), bool), []
    for _ in range(rng.integers(11)):
        path, box = sample_item(rng, ships)
        image = read_image(path)
        scale = sample_log_uniform_scalar(rng, 14, 200) / (max(box[2] - box[0], 0.3) * image.shape[1])
        image = cv2.resize(image, None, fx=scale * rng.uniform(0.7, 1.25), fy=scale, interpolation=cv2.INTER_AREA)
        x1, y1, x2, y2 = box * np.tile(image.shape[1::-1], 2)
        if min(x2 - x1, y2 - y1) < 4:
            continue
        patch = np.pad(image, ((4, 4), (4, 4), (0, 0)), mode="edge")[int(y1) : int(y2) + 9, int(x1) : int(x2) + 9]
        height, width = patch.shape[:2]
        x, y = int(rng.integers(1, max(WIDTH - width - 1, 2))), int(waterline - height + rng.uniform(-25, 35))
        if y < 1 or y + height >= HEIGHT or x + width >= WIDTH or is_occupied[y : y + height, x : x + width].any():
            continue
        mask, center = np.full((height, width), 255, np.uint8), (x + width // 2, y + height // 2)
        blended = cv2.seamlessClone(np.ascontiguousarray(patch), scene, mask, center, cv2.NORMAL_CLONE)
        opacity = rng.uniform(0.55, 1)
        scene = cv2.addWeighted(blended, opacity, scene, 1 - opacity, 0)
        is_occupied[y + 3 : y + height - 3, x + 3 : x + width - 3] = True
        labels.append([0, x + 4 + x1 % 1 + (x2 - x1) / 2, y + 4 + y1 % 1 + (y2 - y1) / 2, x2 - x1, y2 - y1])
    return scene, np.reshape(labels, (-1, 5)) / (1, WIDTH, HEIGHT, WIDTH, HEIGHT)
