"""What can lie on or before a lens: mist, salt, drops, dirt and covers."""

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
    draw_dots,
    mix_images,
    sample_field,
    sample_ramp,
    sample_tint,
)

# BGR: blue, green, olive, orange, grey, white, black and canvas.
COVER_COLORS = (
    (170, 90, 25), (140, 60, 20), (60, 100, 40), (50, 80, 70), (20, 100, 220), (110, 110, 110), (215, 215, 215),
    (25, 25, 25), (100, 140, 165),
)  # fmt: skip


def add_mist(rng: Rng, image: Image, sigma: float) -> Image:
    """Blur by `sigma` pixels, and add a veil and sometimes a salt crust."""
    misted = blur_field(image, sigma)
    if sigma > 5 and rng.random() < 0.25:  # a little light passes unscattered
        misted = mix_images(misted, image, rng.uniform(0, 0.15))
    veil = rng.uniform(0, 0.85) + sample_field(rng, *rng.integers(2, 14, 2)) * rng.uniform(0, 0.1) * (
        rng.random() < 0.5
    )
    misted = mix_images(misted, sample_tint(rng, rng.uniform(130, 245), 0.04), veil.clip(0, 1))
    if rng.random() < 0.45:
        if rng.random() < 0.5:
            crust = draw_dots(rng, int(sample_log_uniform_scalar(rng, 20, 2500)), rng.uniform(0, 4))
        else:
            rows = int(sample_log_uniform_scalar(rng, 12, HEIGHT))
            crust = (sample_field(rng, rows, rows * 3 // 2) - rng.uniform(-1, 1.8)).clip(0, 1)
        crust = blur_field(crust, sample_log_uniform_scalar(rng, 0.3, 2.5)) * rng.uniform(0.15, 1)
        misted = mix_images(misted, rng.uniform(200, 255), crust)
    return misted


def add_drops(rng: Rng, image: Image) -> tuple[Image, Image]:
    """Return the image behind drops or dirt, and the share of each pixel that they obscure."""
    radius, share = 1.3 * 12 ** (rng.random() ** 1.4), sample_log_uniform_scalar(rng, 0.02, 0.45)
    mask, count = np.zeros((HEIGHT, WIDTH), np.uint8), 1 + int(share * HEIGHT * WIDTH / (4.5 * radius**2))
    sizes = (
        radius
        * np.exp(rng.normal(0, rng.uniform(0.1, 0.5), (count, 1)))
        * rng.uniform((0.8, 0.9), (1.1, 1.5), (count, 2))
    )
    for (x, y, angle), axes in zip(rng.uniform((0, 0, -30), (WIDTH, HEIGHT, 30), (count, 3)), sizes, strict=True):
        cv2.ellipse(mask, ((x, y), (2 * axes).tolist(), angle), 255, -1, cv2.LINE_AA)
    inside = mask[..., None] / np.float32(255)
    drop_type = rng.choice(("refracting", "diffusing", "dirt"), p=(0.72, 0.17, 0.11))
    if drop_type == "refracting":
        content = _refract_scene(rng, image, inside, radius)
    elif drop_type == "diffusing":
        content = mix_images(blur_field(image, radius * rng.uniform(0.7, 2) + 2), 235, rng.uniform(0, 0.4))
    else:
        inside = (4 * blur_field(inside, radius / 2) - 1.5 + sample_field(rng, 24, 36) * inside).clip(0, 1)
        content = np.broadcast_to(rng.uniform(15, 120) * rng.uniform((0.5, 0.75, 1), 1).astype(np.float32), image.shape)
    defocus = 0.35 + radius * rng.uniform(0.03, 0.6)
    alpha, opacity = blur_field(inside, defocus).clip(0, 1), rng.uniform(0.65, 1)
    wet = image * (1 - opacity * alpha) + opacity * blur_field(content * inside, defocus)
    return wet, (1.5 * alpha - 0.1).clip(0, 1)


def _refract_scene(rng: Rng, image: Image, inside: Image, radius: float) -> Image:
    """A drop shows a wide, inverted view, with more sky than the frame has, and a dark rim."""
    height = blur_field(inside, 0.6 * radius)
    dx, dy = (cv2.Sobel(height, -1, *order)[..., None] * (radius / 4) for order in ((1, 0), (0, 1)))
    pull, reach = rng.uniform(0.3, 1), rng.uniform(0.5, 3)
    map_x, map_y = (
        (pull * grid + reach * slope + 1) * side / 2 for grid, slope, side in ((XS, dx, WIDTH), (YS, dy, HEIGHT))
    )
    content = cv2.remap(blur_field(image, 5), map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    content = mix_images(content, image.mean((0, 1)) * rng.uniform(0.6, 1), rng.uniform(0, 0.8))
    sky_share = (rng.uniform(-0.2, 0.6) + dy * rng.uniform(-3, 1.5)).clip(0, 1)
    sky_share = sky_share * (1 + 0.5 * sample_field(rng, 20, 30)).clip(0, 1)
    content = mix_images(content, sample_tint(rng, rng.uniform(190, 360), 0.05), sky_share)
    return content * (1 - (np.hypot(dx, dy) * rng.uniform(0, 0.8)).clip(0, 0.7))


def add_cover(rng: Rng, image: Image, texture: Image, share: float, from_below: bool = False) -> tuple[Image, Image]:
    """Hide `share` of the image behind a sheet, and return its alpha too. `texture` is any other image."""
    shape_type = rng.random()
    if from_below:
        depth = YS - np.abs(XS - rng.uniform(-1, 1)) * rng.uniform(0, 1) ** 2
    elif shape_type < 0.7:
        depth = sample_ramp(rng)
    elif shape_type < 0.85:  # a rectangular gap, or a rectangular sheet
        depth = np.maximum(np.abs(XS - rng.uniform(-1, 1)), np.abs(YS - rng.uniform(-1, 1))) * sample_item(rng, (1, -1))
    else:
        depth = sample_field(rng, 2, 3)
    depth = depth + sample_field(rng, *rng.integers(2, 9, 2)) * rng.uniform(0, 0.15) * (rng.random() < 0.6)
    alpha = (depth >= np.quantile(depth[::4, ::4], 1 - share)).astype(np.float32)
    alpha = blur_field(alpha, sample_log_uniform_scalar(rng, 0.3, 7)).clip(0, 1)
    return mix_images(image, _render_sheet(rng, image, texture), alpha), alpha


def _render_sheet(rng: Rng, image: Image, texture: Image) -> Image:
    color = np.array(sample_item(rng, COVER_COLORS)) * rng.uniform(0.7, 1.3, 3) ** rng.random() * rng.uniform(0.5, 1.2)
    color = (rng.uniform(0, 220, 3) if rng.random() < 0.15 else color).astype(np.float32)
    color = np.full(3, rng.uniform(20, 225), np.float32) if rng.random() < 0.2 else color
    shading: Image = np.ones_like(XS)
    for _ in range(sample_item(rng, (0, 1, 1, 2, 2, 3))):
        fold_type, amplitude = rng.integers(5), sample_log_uniform_scalar(rng, 0.02, 0.25)
        if fold_type == 0:
            folds = sample_field(rng, *(int(sample_log_uniform_scalar(rng, 2, 30)) for _ in range(2)))
        elif fold_type == 1:  # creases
            folds = 2 * np.abs(sample_field(rng, *rng.integers(2, 12, 2))) - 1.5
        elif fold_type == 2:  # weave
            folds = 0.4 * sample_field(rng, *rng.integers(40, HEIGHT, 2))
        else:
            warp = sample_field(rng, 3, 4) * rng.uniform(0, 2.5) * (rng.random() < 0.5)
            folds = 1.4 * np.sin(sample_ramp(rng) * sample_log_uniform_scalar(rng, 3, 90) + warp + rng.uniform(0, 6))
        shading = shading + amplitude * folds
    if rng.random() < 0.2:  # a defocused object
        shading = shading * (0.4 + blur_field(texture[::-1].mean(2, keepdims=True), rng.uniform(4, 15)) / 200)
    sheet = color * shading.clip(0.1, 2)
    return mix_images(sheet, blur_field(image, 12), rng.uniform(0, 0.25)) if rng.random() < 0.2 else sheet
