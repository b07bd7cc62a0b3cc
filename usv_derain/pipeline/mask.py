"""The mask of the vessel's own hull in one camera's view."""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr, Size, get_size
from usv_derain.geometry.affine import Affine, make_scaling
from usv_derain.geometry.boxes import Boxes
from usv_derain.geometry.detections import Detections
from usv_derain.inference.protocol import Backend, Buffer
from usv_derain.networks.ship import PADDING_VALUE
from usv_derain.pipeline.viewport import Viewport

MAX_HULL_COVERAGE = 0.7
GRID_SIZE = (256, 384)


class HullMask:
    """The mask image is scaled to each frame, so its size is arbitrary."""

    def __init__(self, visible: NDArray[Any], backend: Backend) -> None:
        self._backend, self._visible = backend, visible
        self.crop_to_viewport = lru_cache(4)(self._crop_to_viewport)
        self.get_visibility = lru_cache(8)(self._compute_visibility)
        self._get_mirror_indices = lru_cache(8)(self._compute_mirror_indices)
        self._get_inpaint_buffer = lru_cache(8)(lambda size: backend.upload_array(self._get_mirror_indices(size)))
        self._grid_buffer = backend.upload_array(self.get_visibility(GRID_SIZE)[..., None])
        self._is_visible = self.get_visibility(GRID_SIZE) >= 0.5

    def inpaint_hull(self, image: Buffer) -> Buffer:
        """Replace the hull with a reflection of the adjacent scene, which has the same weather.

        Unlike a flat colour, it leaves no outline that resembles a ship, and a rail does not cut a ship in two.
        """
        return self._backend.take_rows(image.reshape(-1, 3), self._get_inpaint_buffer(get_size(image)))

    def inpaint_hull_on_host(self, bgr: Bgr) -> Bgr:
        return bgr.reshape(-1, 3).take(self._get_mirror_indices(get_size(bgr)), 0)

    def fill_hull_in_region(self, image: Buffer, to_frame: Affine, frame_size: Size) -> Buffer:
        """Replace the hull with the detector's padding value. A region's position changes with every frame."""
        to_grid = make_scaling(frame_size, GRID_SIZE) @ to_frame
        visibility = self._backend.warp_image(self._grid_buffer, to_grid, get_size(image))
        return self._backend.array_module.where(visibility < 0.5, PADDING_VALUE, image)

    def compute_hull_coverage(self, boxes: Boxes, size: Size) -> NDArray[Any]:
        """Return the fraction of each box, in a frame of `size`, that lies on the hull."""
        windows = (self._is_visible[y1:y2, x1:x2] for x1, y1, x2, y2 in _convert_to_cells(boxes, size))
        return np.array([1 - window.sum() / max(window.size, 1) for window in windows])

    def filter_detections(self, detections: Detections, size: Size) -> Detections:
        """Drop the boxes that lie mostly on the hull, and trim the others to their visible part."""
        detections = detections[self.compute_hull_coverage(detections.xyxy, size) < MAX_HULL_COVERAGE]
        boxes, cell_size = detections.xyxy.copy(), np.divide(size, GRID_SIZE)[::-1]
        for box, (x1, y1, x2, y2) in zip(boxes, _convert_to_cells(boxes, size), strict=True):
            x, y, width, height = cv2.boundingRect(self._is_visible[y1:y2, x1:x2].astype(np.uint8))
            top_left = np.array([x1 + x, y1 + y]) * cell_size
            box[:] = box.clip(np.tile(top_left, 2), np.tile(top_left + cell_size * (width, height), 2))
        return detections.replace_boxes(boxes)

    def _crop_to_viewport(self, viewport: Viewport) -> "HullMask":
        visible = self._visible[viewport.get_slices(get_size(self._visible))]
        return self if visible.shape == self._visible.shape else HullMask(visible, self._backend)

    def _compute_visibility(self, size: Size) -> NDArray[Any]:
        """Return the unmasked fraction of each pixel."""
        return cv2.resize(self._visible, size[::-1], interpolation=cv2.INTER_AREA)

    def _compute_mirror_indices(self, size: Size) -> NDArray[Any]:
        """Return, for each pixel, the flat index of its reflection about the nearest visible pixel."""
        visibility = self.get_visibility(size)
        is_hidden = visibility < visibility.max() - 0.01
        _, labels = cv2.distanceTransformWithLabels(
            is_hidden.astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        nearest = np.argwhere(~is_hidden)[labels - 1]
        mirrored = (2 * nearest - np.moveaxis(np.indices(size), 0, 2)).clip(0, np.subtract(size, 1))
        source = np.where(is_hidden[mirrored[..., 0], mirrored[..., 1], None], nearest, mirrored)
        return source[..., 0] * size[1] + source[..., 1]


def _convert_to_cells(boxes: Boxes, size: Size) -> NDArray[Any]:
    """Return the boxes in the grid's cells, rounded outwards."""
    scaled = (boxes * np.tile(np.divide(GRID_SIZE, size)[::-1], 2)).clip(0)
    return np.c_[np.floor(scaled[:, :2]), np.ceil(scaled[:, 2:] - 1e-3)].astype(int)
