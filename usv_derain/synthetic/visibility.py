"""Blind and degraded versions of a frame, for tests and benchmarks. `view-gauge` is trained with other renderers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np

from usv_derain.core.frames import Bgr

Rng = np.random.Generator


def add_sensor_noise(levels: Any, rng: Rng, sigma: float) -> Bgr:
    return (levels + sigma * rng.standard_normal(levels.shape, np.float32) + 0.5).clip(0, 255).astype(np.uint8)


def render_dusk(bgr: Bgr, rng: Rng, gain: float = 0.08, sigma: float = 6) -> Bgr:
    return add_sensor_noise(bgr * gain, rng, sigma)


def render_night(bgr: Bgr, rng: Rng) -> Bgr:
    """Only a ship's three navigation lights are visible."""
    frame, (height, width) = render_dusk(bgr, rng, 0.01, 4), bgr.shape[:2]
    for x, y, color in ((0.41, 0.45, (255, 255, 255)), (0.4, 0.5, (60, 60, 255)), (0.46, 0.47, (220, 255, 255))):
        cv2.circle(frame, (int(x * width), int(y * height)), 1 + width // 300, color, -1, cv2.LINE_AA)
    return frame


def render_fog(bgr: Bgr, rng: Rng, transmission: float) -> Bgr:
    return add_sensor_noise(bgr * transmission + 185 * (1 - transmission), rng, 2)


def render_lens_cap(bgr: Bgr, rng: Rng) -> Bgr:
    frame = add_sensor_noise(np.full(bgr.shape, 20.0), rng, 9)
    frame[tuple(np.random.default_rng(0).integers(bgr.shape[:2], size=(30, 2)).T)] = 255  # hot pixels
    return frame


def render_mist(bgr: Bgr, rng: Rng, salt_share: float = 0) -> Bgr:
    blurred: Any = bgr
    for _ in range(2):
        blurred = cv2.blur(blurred, (bgr.shape[1] // 20,) * 2)
    grains = np.random.default_rng(0).random((120, 200)) < salt_share
    salt = cv2.resize(grains.astype(np.float32), bgr.shape[1::-1])[..., None]
    return add_sensor_noise(0.5 * blurred + 100 + 45 * salt, rng, 2)


def render_whiteout(bgr: Bgr, rng: Rng) -> Bgr:
    ys, xs = (np.linspace(-1, 1, side) for side in bgr.shape[:2])
    return add_sensor_noise((0.02 * bgr + 238) * (1 - 0.18 * np.add.outer(ys**2, xs**2))[..., None], rng, 2)


def render_tarpaulin(bgr: Bgr, rng: Rng, share: float = 0.8, is_hanging: bool = False) -> Bgr:
    """Cover `share` of the frame, from the left or, if `is_hanging`, from the top."""
    ys, xs = np.meshgrid(*(np.linspace(0, 1, side) for side in bgr.shape[:2]), indexing="ij")
    along, across = (ys, xs) if is_hanging else (xs, ys)
    folds = 1 + 0.18 * np.sin(17 * across + 5 * along) * np.cos(4 * along) + 0.04 * np.sin(70 * xs + 30 * ys)
    is_covered = along < share + 0.03 * np.sin(7 * across)
    color = (45, 80, 50) if is_hanging else (150, 85, 35)
    return add_sensor_noise(np.where(is_covered[..., None], folds[..., None] * color, bgr), rng, 2)


def render_no_signal(bgr: Bgr, rng: Rng) -> Bgr:
    """The card has a running counter, so it is never frozen."""
    frame, (height, width) = np.full(bgr.shape, (140, 30, 10), np.uint8), bgr.shape[:2]
    for text, y, scale in (("NO SIGNAL", 0.48, width / 450), (f"retry {rng.integers(10**4)}", 0.62, width / 900)):
        cv2.putText(frame, text, (width // 3, int(y * height)), cv2.FONT_HERSHEY_DUPLEX, scale, (255, 255, 255), 2)
    return frame


def render_drops(bgr: Bgr, rng: Rng, share: float = 0.15) -> Bgr:
    """Defocused drops, at fixed positions, over about `share` of the frame."""
    (height, width), position_rng = bgr.shape[:2], np.random.default_rng(0)
    mask: Any = np.zeros((height, width), np.float32)
    while mask.mean() < share:
        radius = int(width * position_rng.uniform(0.01, 0.035))
        cv2.circle(mask, position_rng.integers((width, height)).tolist(), radius, 1, -1)
    mask = cv2.blur(mask, (1 + width // 60,) * 2)[..., None]
    refracted = 0.75 * cv2.blur(bgr[::-1], (width // 8,) * 2) + 45
    return add_sensor_noise(bgr * (1 - mask) + refracted * mask, rng, 1)


# By name: the renderer, and the reason that the pipeline is expected to give.
BLIND_RENDERERS: dict[str, tuple[Callable[[Bgr, Rng], Bgr], str]] = {
    "lens cap": (render_lens_cap, "dark"),
    "mist": (render_mist, "misted"),
    "salt": (partial(render_mist, salt_share=0.08), "misted"),
    "whiteout": (render_whiteout, "washed out"),
    "tarpaulin": (render_tarpaulin, "covered"),
    "hanging tarpaulin": (partial(render_tarpaulin, share=0.7, is_hanging=True), "covered"),
    "no signal": (render_no_signal, "no signal"),
}
