"""Find the edges of boxes at which the picture's border or the hull may hide more of the object."""

from itertools import compress

import numpy as np

from usv_derain.core.frames import Size
from usv_derain.geometry.boxes import Boxes
from usv_derain.pipeline.mask import HullMask

EDGE_NAMES = ("left", "right", "bottom")
# A detector's box often ends this fraction of the frame's long side short of the border that cuts the object.
MARGIN_FRACTION = 0.008


def find_cut_edges(boxes: Boxes, size: Size, mask: HullMask | None) -> list[tuple[str, ...]]:
    (height, width), margin = size, MARGIN_FRACTION * max(size)
    x1, y1, x2, y2 = boxes.T
    is_cut = np.array([x1 < margin, x2 > width - margin, y2 > height - margin])
    if mask:
        strips = (x1 - margin, y1, x1, y2), (x2, y1, x2 + margin, y2), (x1, y2, x2, y2 + margin)
        is_cut |= np.array([mask.compute_hull_coverage(np.transpose(strip), size) > 0.5 for strip in strips])
    return [tuple(compress(EDGE_NAMES, flags)) for flags in is_cut.T.tolist()]
