"""The interface shared by image directories, videos and bags."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from usv_derain.core.frame_range import ALL_FRAMES, FrameRange
from usv_derain.core.frames import Bgr


@dataclass(frozen=True)
class Frame:
    """One image of a recording. If it could not be decoded, `bgr` is None and `error` gives the cause."""

    index: int
    name: str
    stamp_ns: int | None
    bgr: Bgr | None
    error: str = ""
    header: Any = None  # the message's header, if the recording is a bag

    @property
    def stamp_sec(self) -> float | None:
        return None if self.stamp_ns is None else self.stamp_ns / 1e9


class Recording(ABC):
    """`frame_count`, `fps` and the frames' indices describe the whole recording, regardless of `frame_range`."""

    def __init__(
        self, path: Path, frame_count: int | None, fps: float | None, frame_range: FrameRange = ALL_FRAMES
    ) -> None:
        self.path, self.frame_count, self.fps, self.frame_range = path, frame_count, fps, frame_range
        # Warnings for the user, such as that the file is truncated.
        self.notes: list[str] = []

    @property
    def selected_count(self) -> int | None:
        """An estimate, for progress bars."""
        return self.frame_range.estimate_count(self.frame_count, self.fps)

    @property
    def selected_fps(self) -> float | None:
        return self.fps and self.fps / self.frame_range.stride

    @abstractmethod
    def read_frames(self) -> Iterator[Frame]:
        """Yield the frames in `frame_range`."""
