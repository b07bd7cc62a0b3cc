"""Random scenes with vessels and buoys of any shape, size and colour. The initial weights label them."""

from functools import partial
from typing import Any

import cv2
import numpy as np

from usv_derain.core.frames import Bgr, Size
from usv_derain.synthetic.ship_sprites import render_ship_sprite
from usv_derain.training.crops import Rng, sample_item, sample_log_uniform_scalar

# Of a vessel's canvas. The waterline is its bottom edge.
CANVAS_SIDE = 320
BUOY_COLORS = ((40, 40, 200), (70, 140, 30), (30, 200, 230), (30, 110, 235))


def render_rehearsal_scene(rng: Rng, size: Size) -> Bgr:
    height, width = size
    horizon = int(height * rng.uniform(0.05, 0.7))
    scene = _render_background(rng, size, horizon)
    for waterline in np.sort(rng.uniform(horizon, height, rng.integers(1, 6))):
        length = int(width * sample_log_uniform_scalar(rng, 0.08, 1.1)) + 4
        if (draw := rng.random()) < 0.2:
            sprite = render_ship_sprite(rng, length, int(rng.integers(3)))
        else:
            sprite = _render_buoy(rng, length * 2 // 3) if draw < 0.35 else _render_vessel(rng, length)
        left, top = rng.uniform(-0.2 * length, width - 0.8 * length + 0.2 * width), waterline - len(sprite)
        layer = cv2.warpAffine(np.ascontiguousarray(sprite), np.array([[1, 0, left], [0, 1, top]]), (width, height))
        alpha = layer[..., 3:] / np.float32(255)
        scene = scene * (1 - alpha) + layer[..., :3] * (1 + 0.15 * _sample_noise(rng, size, 12, 12))
    return cv2.GaussianBlur(scene.clip(0, 255).astype(np.uint8), (5, 5), rng.uniform(0.3, 1))


def _render_background(rng: Rng, size: Size, horizon: int) -> Any:
    """Return a sky, waves and, in half of the scenes, a cluttered shore."""
    sky_color = rng.uniform(150, 240) * (1 + rng.uniform(-0.05, 0.25) * np.array([1, 0, -1]))
    sea_color = rng.uniform(40, 170) * (1 + rng.uniform(-0.1, 0.45) * np.array([1, 0.2, -1]))
    scene = sky_color + rng.uniform(0, 20) * _sample_noise(rng, size, 3, 2)
    waves = sea_color + rng.uniform(3, 25) * _sample_noise(rng, size, rng.integers(12, 60), rng.integers(3, 14))
    scene = np.vstack([scene[:horizon], waves[horizon:]]).astype(np.float32)
    if rng.random() < 0.5:
        shore_height, is_town = size[0] * sample_log_uniform_scalar(rng, 0.02, 0.4), rng.random() < 0.5
        for x, rise, side in rng.random((250, 3)):
            x, y, side = int(x * size[1]), int(horizon - rise**2 * shore_height), int(1 + side**3 * shore_height / 3)
            if is_town and rng.random() < 0.7:
                cv2.rectangle(scene, (x, y - side), (x + 2 * side, y), _sample_color(rng), -1)
            else:
                cv2.circle(scene, (x, y - side), side, (rng.uniform(20, 110) * np.array([0.6, 1, 0.75])).tolist(), -1)
    return scene


def _render_vessel(rng: Rng, length: int) -> Any:
    """Return a premultiplied BGRA sprite of a hull with decks or sails, at most `length` pixels wide and high."""
    canvas = np.zeros((CANVAS_SIDE, CANVAS_SIDE, 4), np.uint8)
    fill_polygon, fill_rectangle = partial(_fill_polygon, canvas), partial(_fill_rectangle, canvas)
    deck, has_sails = rng.uniform(0.06, 0.18), rng.random() < 0.25
    left, right, top, cabin_color = rng.uniform(0.05, 0.3), rng.uniform(0.5, 0.85), deck, _sample_color(rng, 0.75)
    for _ in range(rng.integers(2 if has_sails else 5)):
        tier, window_count = rng.uniform(0.03, 0.09), int(rng.integers(3, 24))
        fill_polygon(cabin_color, (left, top), (right, top), (right - tier / 2, top + tier), (left, top + tier))
        for x in np.linspace(left + 0.01, right - tier, window_count, endpoint=False):
            fill_rectangle([35, 30, 28], x, top + 0.4 * tier, 0.6 * (right - left) / window_count, 0.35 * tier)
        left, right, top = *np.sort([left + rng.uniform(0, 0.08), right - rng.uniform(0.02, 0.12)]), top + tier
    for x, width, height in rng.uniform((0.05, 0.01, 0.01), (0.85, 0.06, 0.07), (rng.integers(16), 3)):
        fill_rectangle(_sample_color(rng), x, top if left < x < right else deck, width, height)
    for x in rng.uniform(0.25, 0.7, rng.integers(has_sails, 4)):
        mast_top, sail_color = (
            rng.uniform(0.7, 1) if has_sails else top + rng.uniform(0.05, 0.3),
            _sample_color(rng, 0.8),
        )
        fill_rectangle(_sample_color(rng), x, deck, 0.006, mast_top - deck)
        for end in (x - rng.uniform(0.15, 0.4), x + rng.uniform(0.1, 0.35)) if has_sails else ():
            fill_polygon(sail_color, (x, deck + 0.04), (x, mast_top), (end, deck + 0.05))
    stern, bow, sheer = rng.uniform((0, 0.8, 1), (0.08, 0.97, 1.6))
    fill_polygon(_sample_color(rng, 0.4), (0, deck), (0.6, deck), (1, deck * sheer), (bow, 0), (stern, 0))
    fill_rectangle(
        _sample_color(rng, 0.1), stern, deck * rng.choice((0, 0.7)), bow - stern, deck * rng.uniform(0.1, 0.3)
    )
    size_wh = max(int(length * rng.uniform(0.45, 1)), 1), length
    return cv2.resize(canvas, size_wh, interpolation=cv2.INTER_AREA)[:, :: rng.choice((1, -1))]


def _render_buoy(rng: Rng, height: int) -> Any:
    """Return a sprite of a float with a cone or a lattice, and a topmark."""
    canvas = np.zeros((CANVAS_SIDE, CANVAS_SIDE, 4), np.uint8)
    color = (np.array(sample_item(rng, BUOY_COLORS)) * rng.uniform(0.6, 1.1)).clip(0, 255).tolist()
    base, top, neck = rng.uniform((0.1, 0.5, 0.03), (0.3, 0.85, 0.3))
    _fill_rectangle(canvas, color, 0, 0, 1, base)
    _fill_polygon(canvas, color, (0.15, base), (0.5 - neck, top), (0.5 + neck, top), (0.85, base))
    for y in np.linspace(base + 0.02, top, rng.integers(4), endpoint=False):
        canvas[int((0.88 - y) * CANVAS_SIDE) : int((1 - y) * CANVAS_SIDE), 125:195] = 0
    _fill_polygon(canvas, color, (0.35, top), (0.5, rng.uniform(top, 1)), (0.65, top))
    _fill_rectangle(canvas, [30, 35, 35], 0, 0, 1, base * rng.uniform(0.1, 0.5))
    return cv2.resize(canvas, (max(int(height * rng.uniform(0.3, 0.7)), 1), height), interpolation=cv2.INTER_AREA)


def _fill_polygon(canvas: Any, color: list[float], *points: tuple[float, float]) -> None:
    """`points` are fractions of the canvas, upwards from the waterline."""
    cv2.fillPoly(canvas, [((np.array(points) * (1, -1) + (0, 1)) * CANVAS_SIDE).astype(np.int32)], [*color, 255])


def _fill_rectangle(canvas: Any, color: list[float], x: float, y: float, width: float, height: float) -> None:
    _fill_polygon(canvas, color, (x, y), (x + width, y), (x + width, y + height), (x, y + height))


def _sample_color(rng: Rng, white_probability: float = 0.25) -> list[float]:
    is_white = rng.random() < white_probability
    color = rng.uniform(190, 245) + rng.normal(0, 5, 3) if is_white else rng.uniform(20, 150) + rng.normal(0, 35, 3)
    return color.clip(0, 255).tolist()


def _sample_noise(rng: Rng, size: Size, rows: Any, columns: Any) -> Any:
    """Return four octaves of smooth noise, H x W x 1. The coarsest has `rows` x `columns` cells."""
    grids = (rng.standard_normal((rows << octave, columns << octave), np.float32) * 0.6**octave for octave in range(4))
    return np.sum([cv2.resize(grid, size[::-1], interpolation=cv2.INTER_CUBIC) for grid in grids], 0)[..., None]
