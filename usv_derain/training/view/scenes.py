"""One labelled thumbnail: a scene, its light and weather, what hides it, and the camera's artefacts."""

from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from usv_derain.core.frames import Bgr
from usv_derain.networks.view import VIEW_CLASSES, VIEW_MAP_SIZE
from usv_derain.training.crops import Rng, sample_log_uniform_scalar
from usv_derain.training.mosaics import draw_text_overlay
from usv_derain.training.view.fields import (
    HEIGHT,
    WIDTH,
    XS,
    YS,
    Image,
    blur_field,
    draw_dots,
    mix_images,
    sample_field,
    sample_ramp,
    sample_tint,
)
from usv_derain.training.view.graphics import add_lights, render_calm_sea, render_card
from usv_derain.training.view.obstructions import add_cover, add_drops, add_mist

CONDITION_SHARES = {
    "clear": 0.21, "fog": 0.07, "dusk": 0.06, "night": 0.03, "cap": 0.05, "whiteout": 0.04, "mist": 0.08,
    "cover": 0.17, "card": 0.03, "drops": 0.26,
}  # fmt: skip
# Each class's target rises from 0 to 1 between these values: of the blur's sigma in pixels, and of the covered share.
MIST_SIGMAS, COVER_SHARES = (2.0, 3.5), (0.42, 0.58)


@dataclass
class LabeledView:
    image: Image
    class_targets: dict[str, float] = field(default_factory=dict)  # the remainder is `usable`
    cover: Image = field(default_factory=lambda: np.zeros_like(XS))
    drops: Image = field(default_factory=lambda: np.zeros_like(XS))

    def encode_targets(self) -> Any:
        """Return the distribution over `VIEW_CLASSES`, followed by the two flattened maps."""
        probabilities = np.array([self.class_targets.get(name, 0.0) for name in VIEW_CLASSES])
        probabilities[0] = 1 - probabilities.sum()
        maps = (
            cv2.resize(each, VIEW_MAP_SIZE[::-1], interpolation=cv2.INTER_AREA) for each in (self.cover, self.drops)
        )
        return np.concatenate([probabilities, *map(np.ravel, maps)], dtype=np.float32)


def render_view(rng: Rng, photo: Bgr) -> tuple[Bgr, Any]:
    """Return a thumbnail and its encoded targets."""
    condition = rng.choice(list(CONDITION_SHARES), p=list(CONDITION_SHARES.values()))
    scene = render_calm_sea(rng) if rng.random() < 0.08 else photo.astype(np.float32)
    if rng.random() < 0.4:
        scene = mix_images(scene, scene.mean(2, keepdims=True), rng.uniform(-0.3, 1)) * sample_tint(
            rng, rng.uniform(0.5, 1.2), 0.06
        )
    if rng.random() < 0.2:
        scene = blur_field(scene, rng.uniform(0.4, 1.7))
    if condition != "cover" and rng.random() < 0.06:  # the vessel's own bow is no cover
        scene = add_cover(rng, scene, scene, rng.uniform(0.05, 0.3), from_below=True)[0]
    if condition in ("clear", "mist", "cover", "drops") and rng.random() < 0.2:
        scene = _add_fog(rng, scene, rng.uniform(0.35, 0.9))
    view = _apply_condition(rng, condition, scene)
    return _add_camera_artifacts(rng, view.image, is_dark=condition in ("dusk", "night", "cap")), view.encode_targets()


def _apply_condition(rng: Rng, condition: str, scene: Image) -> LabeledView:
    if condition == "card":
        return LabeledView(render_card(rng, scene), {"no signal": 1})
    if condition == "mist":
        sigma = sample_log_uniform_scalar(rng, 2.5, 30)
        return LabeledView(add_mist(rng, scene, sigma), {"misted": _ramp_target(sigma, *MIST_SIGMAS)})
    if condition == "cover":
        share = rng.uniform(0.55, 1) if rng.random() < 0.7 else rng.uniform(0.15, 0.55)
        image, alpha = add_cover(rng, scene, scene, min(share * 1.03, 1))
        return LabeledView(image, {"covered": _ramp_target(float(alpha.mean()), *COVER_SHARES)}, cover=alpha)
    if condition == "drops":
        image, alpha = add_drops(rng, scene)
        return LabeledView(image, drops=alpha)
    if condition in ("dusk", "night", "cap"):
        gain = sample_log_uniform_scalar(rng, 0.04, 0.3) if condition == "dusk" else rng.uniform(-0.012, 0.012)
        black_level = sample_log_uniform_scalar(rng, 1, 20 if condition == "dusk" else 60) * (rng.random() < 0.7)
        leak = blur_field((sample_ramp(rng) * rng.uniform(0, 20)).clip(min=0), 20) * (rng.random() < 0.2)
        image = scene * max(gain, 0) + sample_tint(rng, black_level, 0.12) + leak
        image, contrast_range = add_lights(rng, image) if condition == "night" else image, (2.0, 3.5)
    elif condition == "whiteout":
        light = sample_tint(rng, rng.uniform(215, 265) if rng.random() < 0.7 else rng.uniform(110, 215), 0.02)
        image = mix_images(scene, light, 1 - max(rng.uniform(-0.03, 0.05), 0)) * (
            1 + sample_field(rng, 2, 3) * rng.uniform(0, 0.02)
        )
        contrast_range = (6, 11) if light.mean() > 215 else (3.5, 7)
    else:
        image = _add_fog(rng, scene, sample_log_uniform_scalar(rng, 0.07, 0.5)) if condition == "fog" else scene
        contrast_range = (3.5, 7)
    blank_target = 1 - _ramp_target(_measure_peak_contrast(image), *contrast_range)
    if rng.random() < (0.8 if condition == "whiteout" else 0.25):
        radius = np.hypot(XS, YS * rng.uniform(0.55, 1))
        image = image * (1 - (radius / radius.max()) ** rng.uniform(1.5, 4) * rng.uniform(0.05, 0.7))
    return LabeledView(image, {"blank": blank_target})


def _ramp_target(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)


def _measure_peak_contrast(image: Image) -> float:
    """Return about the height, in grey levels, of the strongest edge."""
    gray = cv2.cvtColor(image.clip(0, 255), cv2.COLOR_BGR2GRAY)
    return float(np.abs(cv2.GaussianBlur(gray, (0, 0), 0.8) - cv2.GaussianBlur(gray, (0, 0), 3)).max() / 0.4)


def _add_fog(rng: Rng, scene: Image, transmission: float) -> Image:
    depth = 1 - YS * rng.uniform(0, 0.6) * (rng.random() < 0.5) + sample_field(rng, 3, 4) * rng.uniform(0, 0.1)
    return mix_images(scene, sample_tint(rng, rng.uniform(120, 235), 0.03), 1 - transmission ** depth.clip(min=0.1))


def _add_camera_artifacts(rng: Rng, image: Image, is_dark: bool) -> Bgr:
    if is_dark and rng.random() < 0.3:  # hot pixels, and row or column noise
        image = image + draw_dots(rng, rng.integers(80), 0) * rng.uniform(0, 55)
        image = image + rng.standard_normal(
            rng.permutation([(HEIGHT, 1, 1), (1, WIDTH, 1)])[0], np.float32
        ) * rng.uniform(0, 1.5)
    if not is_dark and rng.random() < 0.08:  # rain streaks are not on the lens
        streaks = cv2.blur(draw_dots(rng, rng.integers(100, 1500), 0), (1, int(rng.integers(4, 16))))
        image = mix_images(image, 240, (streaks[..., None] * rng.uniform(1, 4)).clip(max=1))
    if rng.random() < (0.9 if is_dark else 0.5):
        scale = 1 if rng.random() < 0.6 else rng.uniform(0.45, 1)
        noise = rng.standard_normal((int(HEIGHT * scale), int(WIDTH * scale), rng.choice((1, 3))), np.float32)
        sigma = sample_log_uniform_scalar(rng, 0.4, min(18, 3 + image.mean() / 2) if is_dark else 5)
        sigma = sigma if rng.random() < 0.8 or not is_dark else 1 + image.mean() * rng.uniform(0.1, 0.4)
        image = image + np.atleast_3d(cv2.resize(noise, (WIDTH, HEIGHT))) * sigma
    frame: Any = (image + 0.5).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.15:  # a burnt-in timestamp
        strip = frame[:20] if rng.random() < 0.6 else frame[-20:]
        enlarged = cv2.resize(strip, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST)
        draw_text_overlay(rng, enlarged, (rng.uniform(0, 0.7) * 3 * WIDTH, rng.uniform(25, 55)))
        strip[:] = cv2.resize(enlarged, strip.shape[1::-1], interpolation=cv2.INTER_AREA)
    if rng.random() < 0.25:
        frame = cv2.imdecode(
            cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))])[1], cv2.IMREAD_COLOR
        )
    return cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR) if rng.random() < 0.06 else frame
