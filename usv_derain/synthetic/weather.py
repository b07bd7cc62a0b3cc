"""Seeded weather for a whole recording: a fixed haze field, and streaks that move at a fixed angle."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch

from usv_derain.core.frames import Bgr, Size, get_size
from usv_derain.synthetic.haze import sample_airlight, sample_transmission
from usv_derain.synthetic.rain import STREAK_LAYERS, render_streak_layer
from usv_derain.synthetic.sampling import sample_uniform

WEATHER_KINDS = ("rain", "haze", "both")
FALL_SPEED_LENGTHS_PER_SEC = 40
# Rain and haze both seed torch's global random generator.
_generator_lock = threading.Lock()


@dataclass(frozen=True)
class SyntheticWeather:
    kind: str
    strength: float
    seed: int = 0

    def __call__(self, bgr: Bgr, time_sec: float) -> Bgr:
        """Return `bgr` with the weather at time `time_sec` applied."""
        if self.strength == 0:
            return bgr
        height, width = size = get_size(bgr)
        image: Any = bgr
        if self.kind != "rain":
            transmission, scattered_light = _render_haze_maps(self.seed, self.strength, size)
            image = cv2.add(cv2.multiply(image, transmission, scale=1 / 255), scattered_light)
        if self.kind != "haze":
            angle, layers = _render_streak_layers(self.seed, self.strength, size)
            rain: Any = np.zeros(size, np.uint8)
            for layer, (length, _, _) in zip(layers, STREAK_LAYERS, strict=True):
                distance = time_sec * FALL_SPEED_LENGTHS_PER_SEC * length
                top, left = int(-distance * np.cos(angle)) % height, int(-distance * np.sin(angle)) % width
                rain = cv2.add(rain, layer[top : top + height, left : left + width])
            image = cv2.add(image, cv2.multiply(cv2.merge([rain] * 3), ~image, scale=1 / 255))  # screen blend
        return image


@lru_cache(8)
def _render_haze_maps(seed: int, strength: float, size: Size) -> tuple[Bgr, Bgr]:
    """Return the transmission and the scattered light, both scaled to 0..255."""
    like = torch.zeros(1, 1, 128, 128)
    with _generator_lock, torch.random.fork_rng([]):
        torch.manual_seed(seed)
        transmission = sample_transmission(like, torch.tensor(strength))[0].permute(1, 2, 0).expand(-1, -1, 3)
        scattered_light = (1 - transmission) * sample_airlight(like).flatten().flip(0)

    def resize_to_uint8(values: torch.Tensor) -> Bgr:
        return (255 * cv2.resize(values.contiguous().numpy(), size[::-1])).round().astype(np.uint8)

    return resize_to_uint8(transmission), resize_to_uint8(scattered_light)


@lru_cache(8)
def _render_streak_layers(seed: int, strength: float, size: Size) -> tuple[float, list[Bgr]]:
    """Return the fall angle and the layers. Each layer is tiled 2x2, so that any cyclic shift of it is a slice."""
    like = torch.zeros(1, 1, *size)
    scale = float(np.clip(max(size) / 800, 1, 2))
    with _generator_lock, torch.random.fork_rng([]):
        torch.manual_seed(seed)
        angle = sample_uniform(like, -0.35, 0.35)
        layers = [
            render_streak_layer(
                like, angle, torch.tensor(length * scale), torch.tensor(width * scale), torch.tensor(density * strength)
            )
            for length, width, density in STREAK_LAYERS
        ]
    brightness = 255 * (0.25 + 0.65 * strength) * 0.8
    return float(angle), [np.tile((layer[0, 0] * brightness).clamp(0, 255).byte().numpy(), (2, 2)) for layer in layers]
