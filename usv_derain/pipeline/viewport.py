"""Find the picture between the black bars of a letterboxed or pillarboxed frame."""

from dataclasses import dataclass

import numpy as np

from usv_derain.core.frames import Bgr, Size, get_size

# Limited-range black is 16, and compression adds a few levels.
MAX_BAR_LEVEL = 24
# A burnt-in timestamp may cover this fraction of a bar's line.
MAX_OVERLAY_FRACTION = 0.3
MIN_BAR_FRACTION = 0.01
MIN_PICTURE_FRACTION = 0.25
# Scaling and compression blur a bar's edge over this many pixels.
EDGE_WIDTH = 3
MIN_EDGE_STEP = 12
SAMPLES_PER_LINE = 48


@dataclass(frozen=True)
class Viewport:
    """The thickness of each bar in a frame of `frame_size`."""

    frame_size: Size
    top_and_bottom: tuple[int, int] = (0, 0)
    left_and_right: tuple[int, int] = (0, 0)

    def get_slices(self, size: Size | None = None) -> tuple[slice, slice]:
        """Return the picture's rows and columns in the frame, or in a copy of it that is scaled to `size`."""
        rows, columns = (
            slice(first * length // frame_length, length - last * length // frame_length)
            for (first, last), length, frame_length in zip(
                (self.top_and_bottom, self.left_and_right), size or self.frame_size, self.frame_size, strict=True
            )
        )
        return rows, columns


def find_viewport(bgr: Bgr, previous: Viewport | None = None) -> Viewport:
    """`previous` is kept while it fits, so that noise or a dark scene does not change the picture's size."""
    if previous is None or previous.frame_size != get_size(bgr):
        previous = Viewport(get_size(bgr))
    top, bottom = _find_bars(bgr, previous.top_and_bottom)
    left_and_right = _find_bars(bgr[top : len(bgr) - bottom].swapaxes(0, 1), previous.left_and_right)
    return Viewport(get_size(bgr), (top, bottom), left_and_right)


def _find_bars(lines: Bgr, previous: tuple[int, int]) -> tuple[int, int]:
    """Bars are an equal pair with sharp, straight edges, which a night sky above a dark sea is not."""
    samples = lines[:, :: max(lines.shape[1] // SAMPLES_PER_LINE, 1)]
    if not _flag_dark_lines(samples[[0, -1]]).all():
        return 0, 0
    samples = np.ascontiguousarray(samples)
    is_dark = _flag_dark_lines(samples)
    first, last = (int(np.append(flags, False).argmin()) for flags in (is_dark, is_dark[::-1]))
    length = len(lines)
    is_pair = (
        min(first, last) >= max(MIN_BAR_FRACTION * length, EDGE_WIDTH + 1)
        and abs(first - last) <= EDGE_WIDTH + 0.25 * max(first, last)
        and length - first - last >= max(MIN_PICTURE_FRACTION * length, 4 * EDGE_WIDTH)
        and _has_sharp_edge(samples, first)
        and _has_sharp_edge(samples[::-1], last)
    )
    # One more line is dropped, since it is a blend of the bar and the picture.
    offsets = np.subtract((first + 1, last + 1), previous)
    if offsets.min() >= -EDGE_WIDTH and (not is_pair or offsets.max() <= EDGE_WIDTH):
        return previous
    return (first + 1, last + 1) if is_pair else (0, 0)


def _flag_dark_lines(samples: Bgr) -> Bgr:
    brightness = np.maximum(np.maximum(samples[..., 0], samples[..., 1]), samples[..., 2])
    return (brightness > MAX_BAR_LEVEL).mean(1) <= MAX_OVERLAY_FRACTION


def _has_sharp_edge(samples: Bgr, thickness: int) -> bool:
    outside, inside = (samples[thickness + offset].max(1).astype(int) for offset in (-EDGE_WIDTH - 1, EDGE_WIDTH))
    return bool(np.median(inside - outside) >= MIN_EDGE_STEP)
