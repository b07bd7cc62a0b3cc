"""The detector's augmentation on the device: colour, blur, weather, and restoration of that weather."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.inference.graphs.exposure import MAX_LIFT, PIVOT_FRACTION, apply_compression
from usv_derain.synthetic.haze import sample_airlight
from usv_derain.synthetic.rain import add_drizzle, add_rain
from usv_derain.synthetic.sampling import (
    make_pixel_grid,
    sample_bernoulli,
    sample_log_uniform,
    sample_smooth_noise,
    sample_uniform,
)
from usv_derain.training.augment import (
    add_chroma_blocks,
    add_jpeg_artifacts,
    add_noise,
    blur_image,
    jitter_color,
    quantize_to_8_bits,
)
from usv_derain.training.haze_scenes import add_scene_haze
from usv_derain.training.rain_scenes import composite_rain


def augment_mosaics(rgb: Tensor, boxes: Tensor, restorers: Sequence[nn.Module]) -> Tensor:
    """Of every 8 images, 2 get rain or haze, 1 of which is then restored, and 1 gets sea fog."""
    rgb = torch.lerp(rgb, rgb.roll(1, 1), sample_bernoulli(rgb, 0.15) * sample_uniform(rgb, 0, 1))
    rgb = jitter_color(torch.lerp(rgb, rgb.mean(1, keepdim=True), sample_bernoulli(rgb, 0.05)))
    rgb = torch.lerp(rgb, blur_image(rgb), sample_bernoulli(rgb, 0.15))
    rgb = rgb * (1 - sample_bernoulli(rgb, 0.08) * sample_uniform(rgb, 0.2, 0.75))
    low_pass = F.interpolate(F.avg_pool2d(rgb, 4), rgb.shape[2:], mode="bilinear")
    rgb = torch.lerp(rgb, low_pass, sample_bernoulli(rgb, 0.08) * sample_uniform(rgb, 0.5, 0.95))
    # Stochastic rounding keeps the fractions in batches of fewer than 8.
    if count := min(int(len(rgb) / 8 + torch.rand(())), len(rgb) // 2):
        degraded = _add_rain_and_haze(rgb[: 2 * count])
        restored = degraded[:count]
        for restorer in restorers:
            restored = torch.lerp(restored, restorer(restored).clamp(0, 1), sample_bernoulli(restored, 0.85))
        restored = _apply_tone_curve(restored, degraded[:count])
        foggy = (
            add_sea_fog(rgb[2 * count : 3 * count], boxes[2 * count : 3 * count]) if len(rgb) > 2 * count else rgb[:0]
        )
        rgb = torch.cat([restored, degraded[count:], foggy, rgb[3 * count :]])
    return add_noise(torch.lerp(rgb, add_jpeg_artifacts(rgb), sample_bernoulli(rgb, 0.15)), 0.025, 0.2).clamp(0, 1)


def add_sea_fog(rgb: Tensor, boxes: Tensor) -> Tensor:
    """Add fog that is dense down to the lowest box and thinner below it. Small boxes limit its density."""
    height, (_, ys) = rgb.shape[2], make_pixel_grid(rgb)
    waterline = boxes[..., 3].amax(1).view(-1, 1, 1, 1)
    waterline = torch.where(waterline > 0, waterline, sample_uniform(rgb, 0.3, 0.8) * height)
    sides = (boxes[..., 2:4] - boxes[..., :2]).prod(2).sqrt()
    min_side = torch.where(sides > 0, sides, 1e3).amin(1).view(-1, 1, 1, 1)
    below, above = ((ys - waterline) / height).clamp(min=0), ((waterline - ys) / height).clamp(min=0)
    depth = (1 + above * sample_uniform(rgb, 0, 1)) / (1 + below * sample_log_uniform(rgb, 0.5, 6))
    depth = depth * (1 + sample_smooth_noise(rgb) * sample_uniform(rgb, 0, 0.15))
    transmission = sample_log_uniform(rgb, 0.12, 0.65).maximum((6 / min_side).clamp(max=0.5)) ** depth.clamp(min=0.1)
    # Light in fog is diffuse: less saturation, no highlights, and ships darker than the sky.
    scene = torch.lerp(rgb, rgb.mean(1, keepdim=True), sample_uniform(rgb, 0, 0.7))
    scene = torch.lerp(scene, blur_image(scene), sample_uniform(rgb, 0, 1))
    airlight = sample_airlight(rgb) * sample_uniform(rgb, 0.75, 1)
    scene = torch.lerp(scene, scene.clamp(max=0.7) * airlight / 0.7, sample_bernoulli(rgb, 0.6))
    return add_chroma_blocks(torch.lerp(airlight, scene, transmission))


def _apply_tone_curve(dehazed: Tensor, hazy: Tensor) -> Tensor:
    """With `split:=true` the detector sees the curve of `keep_exposure`."""
    hazy_mean = hazy.mean((1, 2, 3), keepdim=True)
    pivot = hazy_mean + PIVOT_FRACTION * (1 - hazy_mean)
    lift = sample_bernoulli(hazy, 0.4) * sample_log_uniform(hazy, 0.3, MAX_LIFT)
    return apply_compression(dehazed * (1 + lift), lift / (1 + lift) / pivot).clamp(0, 1)


def _add_rain_and_haze(rgb: Tensor) -> Tensor:
    """`rgb` must hold an even number of images: they get streaks and drizzle alternately."""
    hazy, _ = add_scene_haze(rgb, sample_uniform(rgb, 0.05, 0.8) * sample_bernoulli(rgb, 0.75), 0.5)
    black = torch.zeros_like(rgb[::2])
    layers = add_rain(black, sample_uniform(black, 0.1, 1)), add_drizzle(black, sample_uniform(black, 0.1, 0.7))
    layer = torch.stack(layers, 1).flatten(0, 1) * sample_bernoulli(rgb, 0.6)
    return quantize_to_8_bits(add_noise(composite_rain(hazy, layer), 0.02))
