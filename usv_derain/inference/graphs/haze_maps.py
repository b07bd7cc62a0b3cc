"""VeilNet as two graphs: one predicts per-pixel maps from a thumbnail, and one applies them at any size."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from usv_derain.inference.graphs.conversions import (
    convert_to_nchw,
    make_example_frame,
    round_to_uint8,
    swap_red_and_blue,
)
from usv_derain.inference.graphs.exposure import apply_compression, solve_tone_curve
from usv_derain.inference.protocol import GraphSpec
from usv_derain.networks.veil import VEIL_INPUT_SIZE, compute_local_mean
from usv_derain.networks.weights_file import Weights

MAP_SIZE = (VEIL_INPUT_SIZE[0] // 4, VEIL_INPUT_SIZE[1] // 4)
OUTPUT_MAP_NAMES = ("gain", "offset", "compression")
FILTER_STATE_SHAPE = (1, 6, 1, 1)
# A larger change of the brightness shift means new weather or a new view, and bypasses the filter.
MAX_FILTERED_SHIFT = 0.1
# The detector tolerates thin fog better than the dehazer's artefacts. It gets this fraction of the correction, rising
# to all of it where dehazing lowers the mean brightness by FULL_DETECTOR_SHIFT.
MIN_DETECTOR_STRENGTH = 0.3
FULL_DETECTOR_SHIFT = 0.15


class HazeMapsGraph(nn.Module):
    """Predicts the maps and low-pass filters their mean log gain and brightness shift, per colour channel.

    The spatial pattern comes from the current frame alone, so camera motion causes no ghosting.
    """

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, thumbnail: Tensor, visible: Tensor, previous_state: Tensor, controls: Tensor
    ) -> tuple[Tensor, ...]:
        decay, strength, min_gain, keep_exposure = controls.split(1)
        rgb = swap_red_and_blue(convert_to_nchw(thumbnail, self)) / 255
        gain, offset = self.network.predict_maps(rgb).split(3, 1)
        pooled = F.avg_pool2d(rgb, 4)

        def average_visible(x: Tensor) -> Tensor:
            return (x * visible).sum((2, 3), keepdim=True) / visible.sum()

        input_mean, output_mean = average_visible(pooled), average_visible(pooled * gain + offset)
        measurement = torch.cat([average_visible(gain.log()), output_mean - input_mean], 1)
        is_gradual = ((measurement - previous_state)[:, 3:].abs().mean() < MAX_FILTERED_SHIFT).float()
        state = measurement + (previous_state - measurement) * decay * is_gradual
        gain_correction = (state - measurement)[:, :3].exp()
        gain, offset = gain * gain_correction, (offset - output_mean) * gain_correction + input_mean + state[:, 3:]
        # Added around the local mean, so that it changes contrast and not brightness.
        extra_gain = (min_gain - gain.mean(1, keepdim=True)).clamp(min=0)
        blend_weight = strength * visible
        gain = 1 + (gain + extra_gain - 1) * blend_weight
        offset = (offset - extra_gain * compute_local_mean(pooled)) * blend_weight
        factor, compression = solve_tone_curve(pooled, pooled * gain + offset, visible, keep_exposure)
        gain, offset = (swap_red_and_blue(nchw)[0].permute(1, 2, 0) for nchw in (gain, 255 * offset))
        density = (-state[:, 3:].mean() / FULL_DETECTOR_SHIFT).clamp(0, 1)
        detector_strength = MIN_DETECTOR_STRENGTH + (1 - MIN_DETECTOR_STRENGTH) * density
        detector_maps = 1 + (gain - 1) * detector_strength, offset * detector_strength
        return *detector_maps, gain * factor[..., None], offset * factor[..., None], compression[..., None], state


class ExposureMapsGraph(nn.Module):
    """The maps that restore the exposure after a dehazer that has no maps of its own."""

    def forward(self, hazy: Tensor, dehazed: Tensor, keep_exposure: Tensor) -> tuple[Tensor, ...]:
        ones = torch.ones_like(hazy, dtype=torch.float32)
        hazy, dehazed = (image.permute(2, 0, 1)[None] / 255 for image in (hazy, dehazed))
        factor, compression = solve_tone_curve(hazy, dehazed, ones[..., 0], keep_exposure)
        return ones * factor[..., None], ones * 0, compression[..., None]


class ApplyMapsGraph(nn.Module):
    def forward(self, bgr: Tensor, gain: Tensor, offset: Tensor, compression: Tensor | None = None) -> tuple[Tensor]:
        dehazed = bgr.float() * gain + offset
        return (
            round_to_uint8(dehazed if compression is None else apply_compression(dehazed.clamp(min=0), compression)),
        )


def make_haze_maps_spec(weights: Weights) -> GraphSpec:
    example_inputs = {
        "thumbnail": make_example_frame(*VEIL_INPUT_SIZE),
        "visible": torch.ones(MAP_SIZE),
        "previous_state": torch.zeros(FILTER_STATE_SHAPE),
        "controls": torch.ones(4),
    }
    return GraphSpec(
        weights.architecture,
        lambda _: HazeMapsGraph(weights.build_network()),
        example_inputs,
        ("detector_gain", "detector_offset", *OUTPUT_MAP_NAMES, "state"),
        weights_digest=weights.digest,
        precisions=weights.descriptor.precisions,
    )


def make_exposure_maps_spec() -> GraphSpec:
    thumbnails = {name: make_example_frame(*MAP_SIZE) for name in ("hazy", "dehazed")}
    inputs = thumbnails | {"keep_exposure": torch.ones(1)}
    return GraphSpec("exposure-maps", lambda _: ExposureMapsGraph(), inputs, OUTPUT_MAP_NAMES)


def make_apply_maps_spec(has_compression: bool) -> GraphSpec:
    frame = make_example_frame()
    name, inputs = "apply-maps", {"bgr": frame, "gain": frame.float(), "offset": frame.float()}
    if has_compression:
        name, inputs = "apply-output-maps", inputs | {"compression": frame[..., :1].float()}
    return GraphSpec(name, lambda _: ApplyMapsGraph(), inputs, ("restored",), dynamic_inputs=tuple(inputs))
