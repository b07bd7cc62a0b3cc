"""A grid of the picked frames with their labels."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from usv_derain.core.frames import Bgr
from usv_derain.evaluation.dataset_manifest import ManifestEntry
from usv_derain.geometry.drawing import BOX_COLOR
from usv_derain.messages.encodings import read_image

COLUMN_COUNT, FRAMES_PER_SHEET = 5, 50
TILE_WIDTH, TILE_HEIGHT, CAPTION_HEIGHT, MARGIN = 384, 216, 20, 2
CAPTION_COLORS = {"train": (235, 235, 235), "val": (120, 230, 120)}


def render_contact_sheet(directory: Path, entries: Sequence[ManifestEntry]) -> Bgr:
    tiles = [_render_tile(read_image(directory / entry.image), entry) for entry in entries]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % min(COLUMN_COUNT, len(tiles)))
    return np.vstack([np.hstack(tiles[start : start + COLUMN_COUNT]) for start in range(0, len(tiles), COLUMN_COUNT)])


def _render_tile(bgr: Bgr, entry: ManifestEntry) -> Bgr:
    scale = min(TILE_WIDTH / bgr.shape[1], TILE_HEIGHT / len(bgr))
    height, width = (max(int(side * scale), 1) for side in bgr.shape[:2])
    tile = np.zeros((TILE_HEIGHT + CAPTION_HEIGHT, TILE_WIDTH + MARGIN, 3), np.uint8)
    tile[:height, :width] = cv2.resize(bgr, (width, height), interpolation=cv2.INTER_AREA)
    for x1, y1, x2, y2 in (np.reshape(entry.boxes, (-1, 4)) * (width, height, width, height)).astype(int).tolist():
        cv2.rectangle(tile, (x1, y1), (x2, y2), BOX_COLOR, 1)
    caption = f"{entry.split} {entry.source_id} {entry.frame_index}: {', '.join(entry.reasons)}"
    origin = 2, TILE_HEIGHT + 14
    cv2.putText(tile, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.42, CAPTION_COLORS[entry.split], 1, cv2.LINE_AA)
    return tile
