"""Read a mask image, in any of the ways in which an image editor saves one."""

import logging
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.errors import ConfigurationError, InputError
from usv_derain.core.paths import expand_path
from usv_derain.messages.encodings import read_alpha, read_image

log = logging.getLogger(__name__)

# In a photograph, pixels below this fraction of the maximum are hull. The margin allows for JPEG ringing.
BLACK_FRACTION = 1 / 16
MIN_VISIBLE_FRACTION = 0.02
# A drawing has this share of its pixels at its few commonest grey levels.
DRAWING_SHARE, DRAWING_LEVEL_COUNT = 0.7, 5
FORMAT_HINT = "the sea must be white and the hull black"


def read_visible_pixels(name: str) -> NDArray[Any]:
    """Return 1 for the sea and 0 for the hull. Raise `ConfigurationError` if the file does not say which is which."""
    path = expand_path(name)
    if not os.path.isfile(path):
        raise ConfigurationError(f"mask: {name}: no such file")
    try:
        brightness, alpha = read_image(path).max(2), read_alpha(path)
    except InputError as error:
        raise ConfigurationError(f"mask: {error}") from None
    if alpha is None or alpha.min() >= 0.5 or alpha.shape != brightness.shape:
        is_visible = _flag_bright_pixels(brightness, brightness.ravel())
    else:
        is_visible = _resolve_transparency(name, brightness, alpha >= 0.5)
    if is_visible.mean() < MIN_VISIBLE_FRACTION:
        raise ConfigurationError(f"mask: {name} is black nearly everywhere; {FORMAT_HINT}")
    if is_visible.all():
        if read_image(path).min() < 0.95 * brightness.max():
            raise ConfigurationError(f"mask: {name} has no black area, so it would hide nothing; {FORMAT_HINT}")
        log.warning("mask: %s is white everywhere, so it hides nothing", name)
    return is_visible.astype(np.float32)


def _is_drawing(levels: NDArray[Any]) -> bool:
    return bool(np.sort(np.bincount(levels))[-DRAWING_LEVEL_COUNT:].sum() >= DRAWING_SHARE * len(levels))


def _flag_bright_pixels(brightness: NDArray[Any], levels: NDArray[Any]) -> NDArray[Any]:
    """In a drawing, dark grey is hull too. In a painted photograph it is a dark part of the scene."""
    is_bright = brightness > BLACK_FRACTION * levels.max()
    bright_levels = levels[levels > BLACK_FRACTION * levels.max()]
    return brightness > 0.55 * levels.max() if len(bright_levels) and _is_drawing(bright_levels) else is_bright


def _resolve_transparency(name: str, brightness: NDArray[Any], is_opaque: NDArray[Any]) -> NDArray[Any]:
    """The transparent area is the sea around a hull that is drawn in black, or else an erased hull."""
    levels = brightness[is_opaque]
    if not len(levels) or not _is_drawing(levels):
        return is_opaque
    dark_share = (levels < 128).mean()
    if 0.02 < dark_share < 0.98:
        # The colour under the transparency settles it, if the editor kept one that agrees with a black hull.
        if brightness[~is_opaque].max() < 128:
            return is_opaque & (brightness >= 128)
        raise ConfigurationError(f"mask: {name} has black, white and transparent areas; {FORMAT_HINT}, and both opaque")
    return is_opaque if dark_share < 0.5 else ~is_opaque
