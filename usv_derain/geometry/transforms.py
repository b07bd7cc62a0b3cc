"""A buffer of TF transforms with tf2's lookup rules. It needs no ROS, so nodes and bags share it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.errors import InputError

Pose = NDArray[Any]  # a 4 x 4 rigid transform
CACHE_NS = 10 * 10**9
# A transform that is this much older than its link's newest means that time has jumped back, as in a looping bag.
JUMP_NS = 5 * 10**8


class MissingTransformError(InputError):
    """The two frames are not connected."""


class LateTransformError(MissingTransformError):
    """The frames are connected, but a link has no transform for the requested time."""


@dataclass
class Link:
    parent: str
    is_static: bool
    stamps_ns: list[int] = field(default_factory=list)
    values: list[tuple[float, ...]] = field(default_factory=list)  # x, y, z, then the quaternion's x, y, z, w


class TransformBuffer:
    def __init__(self) -> None:
        self._links: dict[str, Link] = {}  # by child frame

    def __bool__(self) -> bool:
        return bool(self._links)

    def add_transform(self, parent: str, child: str, stamp_ns: int, values: Sequence[float], is_static: bool) -> None:
        """`values` is a translation and a quaternion. An invalid transform is ignored, as in tf2."""
        parent, child, norm = parent.lstrip("/"), child.lstrip("/"), math.hypot(*values[3:])
        if not (parent and child and math.isfinite(sum(values)) and abs(norm - 1) < 0.01):
            return
        link = self._links.get(child)
        if not link or is_static or link.is_static or link.parent != parent or stamp_ns < link.stamps_ns[-1] - JUMP_NS:
            if child in self.list_ancestors(parent):
                return
            link = self._links[child] = Link(parent, is_static)
        index = bisect_left(link.stamps_ns, stamp_ns)
        span = slice(index, index + (link.stamps_ns[index : index + 1] == [stamp_ns]))
        link.stamps_ns[span], link.values[span] = [stamp_ns], [(*values[:3], *(each / norm for each in values[3:]))]
        expired = slice(bisect_left(link.stamps_ns, link.stamps_ns[-1] - CACHE_NS))
        del link.stamps_ns[expired], link.values[expired]

    def list_ancestors(self, frame: str, static_only: bool = False) -> list[str]:
        """Return `frame`, its parent, and so on up to the root, or up to the first link that is not static."""
        frames = [frame]
        while (link := self._links.get(frames[-1])) and (link.is_static or not static_only):
            frames.append(link.parent)
        return frames

    def lookup_transform(self, target: str, source: str, stamp_ns: int, tolerance_ns: int = 0) -> Pose:
        """Return the transform of points from `source` to `target`. A zero `stamp_ns` selects the latest.

        A link's first or last transform is used up to `tolerance_ns` beyond its stamp.
        """
        target_chain, source_chain = self.list_ancestors(target), self.list_ancestors(source)
        if target_chain[-1] != source_chain[-1]:
            raise MissingTransformError(f"no transform from {source} to {target}")
        pose = np.eye(4)
        for frame in source_chain:
            if frame not in target_chain:
                pose = self._interpolate_link(frame, stamp_ns, tolerance_ns) @ pose
        for frame in reversed(target_chain):
            if frame not in source_chain:
                pose = invert_pose(self._interpolate_link(frame, stamp_ns, tolerance_ns)) @ pose
        return pose

    def _interpolate_link(self, child: str, stamp_ns: int, tolerance_ns: int) -> Pose:
        link = self._links[child]
        stamps, values = link.stamps_ns, link.values
        if link.is_static:
            return _make_static_pose(values[-1])
        if not stamp_ns:
            return make_pose(values[-1])
        nearest_ns = min(max(stamp_ns, stamps[0]), stamps[-1])
        if abs(stamp_ns - nearest_ns) > tolerance_ns:
            direction = "before" if nearest_ns < stamp_ns else "after"
            raise LateTransformError(
                f"the nearest transform from {child} to {link.parent} is "
                f"{abs(stamp_ns - nearest_ns) / 1e9:.2f} s {direction} the image's stamp"
            )
        index = bisect_left(stamps, nearest_ns)
        if stamps[index] == nearest_ns:
            return make_pose(values[index])
        fraction = (nearest_ns - stamps[index - 1]) / (stamps[index] - stamps[index - 1])
        return make_pose(_interpolate_values(values[index - 1], values[index], fraction))


def make_pose(values: Sequence[float]) -> Pose:
    """Convert a translation and a unit quaternion. scipy's `Rotation` would take several times as long."""
    tx, ty, tz, x, y, z, w = values
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), tx],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), ty],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


_make_static_pose = lru_cache(64)(make_pose)


def invert_pose(pose: Pose) -> Pose:
    inverse = np.eye(4)
    inverse[:3, :3], inverse[:3, 3] = pose[:3, :3].T, -pose[:3, 3] @ pose[:3, :3]
    return inverse


def _interpolate_values(first: Sequence[float], second: Sequence[float], fraction: float) -> list[float]:
    """Interpolate the translation linearly, and the rotation along the shorter arc."""
    cosine = sum(a * b for a, b in zip(first[3:], second[3:], strict=True))
    angle = max(math.acos(min(abs(cosine), 1)), 1e-9)
    first_weight, second_weight = (math.sin(share * angle) / math.sin(angle) for share in (1 - fraction, fraction))
    weights = [(1 - fraction, fraction)] * 3 + [(first_weight, math.copysign(second_weight, cosine))] * 4
    return [a * u + b * v for a, b, (u, v) in zip(first, second, weights, strict=True)]
