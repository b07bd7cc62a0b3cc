"""Look up the label or target of a video or bag frame, by frame number or by stamp."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from pathlib import PurePath
from typing import Generic, TypeVar

from usv_derain.core.errors import RecordingError
from usv_derain.recordings.recording import Frame, Recording

T = TypeVar("T")

# From this value up, a number in a file name is a stamp, not a frame number.
MIN_STAMP_NS = 10**7


def compute_stamp_tolerance_ns(recording: Recording) -> int:
    """Return the largest stamp difference that matches a frame. It is too small to match the adjacent frame too."""
    return round(1e9 * min(0.02, 0.4 / (recording.fps or 1)))


class StampLookup(Generic[T]):
    """Finds the item whose stamp is nearest to the frame's, within the tolerance."""

    def __init__(self, items_by_stamp: Mapping[int, T], recording: Recording) -> None:
        self._items = items_by_stamp
        self._stamps_ns = sorted(items_by_stamp)
        self._tolerance_ns = compute_stamp_tolerance_ns(recording)

    def __call__(self, frame: Frame) -> T | None:
        stamp_ns = frame.stamp_ns or 0
        next_index = bisect_left(self._stamps_ns, stamp_ns)
        adjacent_stamps_ns = self._stamps_ns[max(next_index - 1, 0) : next_index + 1]
        nearest_ns = min(adjacent_stamps_ns, key=lambda other_ns: abs(other_ns - stamp_ns), default=None)
        if nearest_ns is None or abs(nearest_ns - stamp_ns) > self._tolerance_ns:
            return None
        return self._items[nearest_ns]


class FileNumberLookup(Generic[T]):
    """Finds the item whose file name ends in the frame's number, counted from 0, or in its stamp."""

    def __init__(self, items_by_name: Mapping[str, T], recording: Recording, source: str) -> None:
        self._items: dict[int, T] = {}
        for name, item in items_by_name.items():
            if (number := _parse_trailing_number(name)) is not None:
                if number in self._items:
                    raise RecordingError(f"{source}: {name} and another file both match frame {number}")
                self._items[number] = item
        has_stamps = max(self._items, default=0) >= MIN_STAMP_NS
        self._stamp_lookup = StampLookup(self._items, recording) if has_stamps else None
        is_one_based = 0 not in self._items and recording.frame_count in self._items
        if is_one_based and not has_stamps:
            raise RecordingError(
                f"{source}: its files are numbered up to {recording.frame_count}, but frames count from 0"
            )

    def __call__(self, frame: Frame) -> T | None:
        return self._stamp_lookup(frame) if self._stamp_lookup else self._items.get(frame.index)


def _parse_trailing_number(name: str) -> int | None:
    """Return the integer that ends the file stem. A stamp in seconds, such as `12.5`, is converted to nanoseconds."""
    stem = PurePath(name).stem
    if match := re.search(r"(\d+)[._](\d{9})$", stem) or re.search(r"(\d+)\.(\d{1,9})$", stem):
        seconds, decimals = match.groups()
        return int(seconds) * 10**9 + int(decimals.ljust(9, "0"))
    match = re.search(r"\d+$", stem)
    return int(match[0]) if match else None
