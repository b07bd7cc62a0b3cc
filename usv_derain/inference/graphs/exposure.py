"""The tone curve that gives back the brightness that dehazing removes.

It is `x * (1 + lift) / (1 + x * lift / pivot)`: levels below the pivot get brighter and those above it darker, so it
clips nothing. The factor `1 + lift` is folded into the gain and offset maps, which leaves `apply_compression`.
"""

import torch
from torch import Tensor

NEWTON_STEP_COUNT = 4
MAX_LIFT = 4.0
# The pivot lies this far from the hazy image's mean to white, so that the sky stays about as bright as it was.
PIVOT_FRACTION = 0.65


def apply_compression(x: Tensor, compression: Tensor) -> Tensor:
    return x / (1 + x * compression)


def solve_tone_curve(hazy: Tensor, dehazed: Tensor, visible: Tensor, keep_exposure: Tensor) -> tuple[Tensor, Tensor]:
    """Return the H x W factor and compression that restore the fraction `keep_exposure` of the lost mean brightness.

    The images are 1 x 3 x H x W in 0..1, and `visible` is H x W. The compression applies to levels in 0..255.
    """

    def average_visible(x: Tensor) -> Tensor:
        return (x * visible).sum().reshape(1) / (3 * visible.sum())

    dehazed = dehazed.clamp(0, 1)
    hazy_mean, dehazed_mean = average_visible(hazy), average_visible(dehazed)
    target_mean = dehazed_mean + keep_exposure * (hazy_mean - dehazed_mean)
    pivot, lift = hazy_mean + PIVOT_FRACTION * (1 - hazy_mean), torch.zeros_like(keep_exposure)
    # The mean is concave in the lift, so Newton's method converges from below.
    for _ in range(NEWTON_STEP_COUNT):
        lifted = apply_compression(dehazed * (1 + lift), lift / (1 + lift) / pivot)
        slope = average_visible(lifted * (1 - lifted / pivot)) / (1 + lift)
        lift = (lift + (target_mean - average_visible(lifted)) / slope.clamp(min=0.01)).clamp(0, MAX_LIFT)
    factor = 1 + lift * visible
    return factor, (factor - 1) / (factor * pivot * 255)
