"""Split a frame into overlapping tiles of equal size, so that one compiled shape covers all of them."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from usv_derain.core.frames import get_size, round_up_size
from usv_derain.inference.protocol import Backend, Buffer

# A multiple of every restorer's size multiple.
TILE_ALIGNMENT = 16
BLEND_WIDTH = 32


def compute_tile_spans(length: int, max_side: int, overlap: int, multiple: int = 1) -> list[slice]:
    """Return the fewest equal, evenly spaced spans that cover `length`. `multiple` must divide it and `overlap`."""
    length, max_side, overlap = length // multiple, max_side // multiple, overlap // multiple
    count = max(-(-(length - overlap) // (max_side - overlap)), 1)
    side = -(-(length + (count - 1) * overlap) // count)
    starts = (index * (length - side) // max(count - 1, 1) for index in range(count))
    return [slice(start * multiple, (start + side) * multiple) for start in starts]


def restore_in_tiles(
    backend: Backend,
    images: Sequence[Buffer],
    restore_tile: Callable[..., tuple[Buffer, Buffer]],
    tile_pixels: int,
    margin: int,
) -> tuple[Buffer, Buffer]:
    """Restore each tile with `margin` pixels of context and cross-fade it with its neighbours.

    `images` are the frame and other inputs of its size.
    Return the restored frame and the sum of `restore_tile`'s second outputs.
    """
    height, width = get_size(images[0])
    padded = [_pad_to_alignment(backend, image) for image in images]
    restored, residual_sum = backend.array_module.empty_like(padded[0]), 0
    row_spans, column_spans = (_plan_spans(length, int(tile_pixels**0.5), margin) for length in get_size(restored))
    for (rows, kept_rows), (columns, kept_columns) in product(row_spans, column_spans):
        tile, residual_mean = restore_tile(*(image[rows, columns] for image in padded))
        tile, destination = tile[kept_rows, kept_columns], restored[rows, columns][kept_rows, kept_columns]
        fade_height, fade_width = min(rows.start, BLEND_WIDTH), min(columns.start, BLEND_WIDTH)
        _cross_fade(backend, tile[:fade_height], destination[:fade_height])
        _cross_fade(backend, tile[:, :fade_width].swapaxes(0, 1), destination[:, :fade_width].swapaxes(0, 1))
        destination[:] = tile
        residual_sum = residual_sum + residual_mean
    return restored[:height, :width], residual_sum


def _pad_to_alignment(backend: Backend, frame: Buffer) -> Buffer:
    xp = backend.array_module
    extra_rows, extra_columns = np.subtract(round_up_size(get_size(frame), TILE_ALIGNMENT), get_size(frame)).tolist()
    frame = xp.concatenate([frame, xp.flip(frame[-1 - extra_rows : -1], (0,))], 0)
    return xp.concatenate([frame, xp.flip(frame[:, -1 - extra_columns : -1], (1,))], 1)


def _plan_spans(length: int, max_side: int, margin: int) -> list[tuple[slice, slice]]:
    """Return each tile's span in the frame, and the span within the tile that is written to the output."""
    spans = compute_tile_spans(length, max_side, 2 * margin, TILE_ALIGNMENT)
    ends = [*(span.start + margin for span in spans[1:]), length]
    return [
        (span, slice(span.start and margin - BLEND_WIDTH, end - span.start))
        for span, end in zip(spans, ends, strict=True)
    ]


def _cross_fade(backend: Backend, new: Buffer, old: Buffer) -> None:
    """Overwrite `new` with a linear ramp from `old` to `new` along the first axis."""
    xp = backend.array_module
    weights = backend.upload_array(np.linspace(0, 1, len(new), dtype=np.float32)[:, None, None])
    new[:] = old + (xp.asarray(new, dtype=xp.float32) - old) * weights + 0.5
