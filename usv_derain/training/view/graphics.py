"""Frames with no photograph in them: an encoder's cards, a calm sea, and lights at night."""

import cv2
import numpy as np

from usv_derain.training.crops import Rng, sample_item, sample_log_uniform_scalar
from usv_derain.training.view.fields import (
    HEIGHT,
    WIDTH,
    XS,
    YS,
    Image,
    blur_field,
    mix_images,
    sample_field,
    sample_tint,
)

CARD_TEXTS = (
    "NO SIGNAL", "No Signal", "no signal", "NO VIDEO", "VIDEO LOSS", "No Input", "Signal lost", "HDMI 1", "CAM 02",
    "Camera offline", "Connecting...", "12:04:59", "Check the cable", "NO SIGNAL", "Please wait",
)  # fmt: skip
CARD_COLORS = (
    (255, 0, 0),
    (170, 0, 0),
    (128, 20, 0),
    (0, 0, 0),
    (16, 16, 16),
    (60, 60, 60),
    (128, 128, 128),
    (0, 135, 0),
)
BAR_COLORS = ((1, 1, 1), (0, 1, 1), (1, 1, 0), (0, 1, 0), (1, 0, 1), (0, 0, 1), (1, 0, 0), (0, 0, 0))


def render_card(rng: Rng, scene: Image) -> Image:
    """Render text on a plain background, colour bars, or analogue static."""
    card_type = rng.choice(("plain", "bars", "static", "gradient", "dimmed"), p=(0.55, 0.22, 0.09, 0.09, 0.05))
    color = rng.uniform(0, 255, 3) if rng.random() < 0.3 else np.array(sample_item(rng, CARD_COLORS))
    card = np.full((2 * HEIGHT, 2 * WIDTH, 3), color, np.uint8)
    if card_type == "bars":
        for top in (0, *sorted(rng.uniform(0.6, 0.9, rng.integers(3)))):
            bars = np.array(BAR_COLORS[: rng.integers(6, 9)]) * rng.uniform(170, 255)
            bars = rng.permutation(bars * rng.integers(2, size=(len(bars), 1))) if top else bars
            card[int(top * 2 * HEIGHT) :] = bars[np.arange(2 * WIDTH) * len(bars) // (2 * WIDTH)]
    elif card_type == "static":
        noise = rng.normal(
            rng.uniform(90, 150),
            rng.uniform(25, 80),
            (rng.integers(100, 500), rng.integers(150, 700), rng.choice((1, 3))),
        )
        card[:] = np.atleast_3d(cv2.resize(noise.clip(0, 255), card.shape[1::-1]))
    elif card_type == "gradient":
        card[:] = np.linspace(color, color * rng.uniform(0, 0.7), 2 * HEIGHT)[:, None]
    elif card_type == "dimmed":
        card[:] = cv2.resize(blur_field(scene, rng.uniform(5, 20)) * rng.uniform(0.1, 0.5), card.shape[1::-1]).clip(
            0, 255
        )
    needs_text = card_type not in ("bars", "static") and (card_type != "plain" or np.ptp(color) < 100)
    if needs_text or rng.random() < 0.7:
        _draw_message(rng, card, is_dark=color.mean() < 150)
    return cv2.resize(card, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)


def _draw_message(rng: Rng, card: Image, is_dark: bool) -> None:
    center = np.array(card.shape[1::-1]) * (rng.uniform(0.2, 0.8, 2) if rng.random() < 0.4 else 0.5)
    scale, font = sample_log_uniform_scalar(rng, 0.4, 2.8), int(rng.integers(5))
    color = rng.uniform(100, 255, 3).tolist() if rng.random() < 0.2 else [rng.uniform(170, 255) * is_dark] * 3
    if rng.random() < 0.3:
        corners = (center + np.outer((-1, 1), (110, 35)) * scale * rng.uniform(0.9, 1.6, 2)).astype(int).tolist()
        fill = rng.uniform(0, 90, 3) + 160 * (not is_dark)
        box_color, thickness = sample_item(rng, ((color, 2), (fill.tolist(), -1)))
        cv2.rectangle(card, corners[0], corners[1], box_color, thickness)
    if rng.random() < 0.2:  # an icon
        cv2.circle(card, (center - (0, 60 * scale)).astype(int).tolist(), int(25 * scale), color, 3, cv2.LINE_AA)
    for _ in range(sample_item(rng, (1, 1, 2, 3))):
        text, thickness = sample_item(rng, CARD_TEXTS), 1 + int(scale * rng.uniform(0, 3))
        origin = center - np.multiply(cv2.getTextSize(text, font, scale, thickness)[0], (0.5, -0.5))
        cv2.putText(card, text, origin.astype(int).tolist(), font, scale, color, thickness, cv2.LINE_AA)
        center, scale = center + np.array([0, 40 * scale]), scale * rng.uniform(0.4, 1)


def render_calm_sea(rng: Rng) -> Image:
    """Render a sky and a sea as a simulator would, with or without waves and boats."""
    horizon = rng.uniform(-0.5, 0.6)
    depth = YS - horizon - XS * rng.normal(0, 0.08) * (rng.random() < 0.5)
    blueness = np.array([1, 0.15, -1], np.float32) * rng.uniform(-0.03, 0.25)
    sky = sample_tint(rng, rng.uniform(130, 225), 0.02) * (1 + blueness * (1 - depth * rng.uniform(0, 1)))
    sky = sky * (1 + depth * rng.uniform(-0.05, 0.25))
    sea = sample_tint(rng, sky.mean() * rng.uniform(0.35, 0.93), 0.06) * (1 + blueness * rng.uniform(0, 2))
    waves = (
        sample_field(rng, rng.integers(40, HEIGHT), rng.integers(8, 150))
        * rng.uniform(0, 0.3) ** 2
        * (rng.random() < 0.5)
    )
    sea = sea * (1 - depth * rng.uniform(-0.1, 0.4) + waves)
    scene = mix_images(sky, sea, (depth * rng.uniform(30, 200)).clip(0, 1))
    if rng.random() < 0.25:  # fog hides the horizon
        scene = mix_images(scene, scene.mean(), rng.uniform(0.9, 1))
    for _ in range(rng.integers(4)):
        x, y, length = (
            rng.integers(WIDTH),
            int((horizon + 1) * HEIGHT / 2) + 2,
            int(sample_log_uniform_scalar(rng, 5, 70)),
        )
        scene[y - length // 6 - 1 : y + 1, x : x + length] *= rng.uniform(0.2, 0.85)
        scene[y - length // 3 : y - length // 6, x + length // 2 : x + length * 3 // 4] *= rng.uniform(0.4, 1.4)
    return scene


def add_lights(rng: Rng, image: Image) -> Image:
    """Add point lights near one row, with glow and reflections."""
    lights, row = np.zeros_like(image), rng.uniform(0.3, 0.7) * HEIGHT
    spread, has_reflections = sample_log_uniform_scalar(rng, 1, 25), rng.random() < 0.5
    for _ in range(int(sample_log_uniform_scalar(rng, 1, 40))):
        x, y = int(rng.integers(WIDTH)), int(np.clip(rng.normal(row, spread), 25, HEIGHT - 25))
        color = np.array(sample_item(rng, ((1, 1, 1), (0.6, 0.9, 1), (0.2, 0.2, 1), (0.3, 1, 0.2)))) * rng.uniform(
            200, 700
        )
        if has_reflections:
            lights[y + 3 : y + rng.integers(5, 50), x] += color * rng.uniform(0.03, 0.2)
        cv2.circle(lights, (x, y), sample_item(rng, (0, 0, 1, 1, 2)), color.tolist(), -1)
    glow = blur_field(lights, rng.uniform(1.5, 6)) * rng.uniform(0, 2) * (rng.random() < 0.5)
    return image + blur_field(lights, rng.uniform(0.3, 0.7)) + glow
