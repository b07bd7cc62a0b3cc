"""Read and write video files through FFmpeg."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from usv_derain.core.errors import RecordingError
from usv_derain.core.frame_range import ALL_FRAMES, FrameRange
from usv_derain.core.frames import Bgr, check_size, get_size
from usv_derain.recordings.recording import Frame, Recording

TIME_BASE = Fraction(1, 90_000)
DEFAULT_FPS = 30
# A longer gap between stamps is written as one frame interval.
MAX_STAMP_GAP_SEC = 60
# PyAV before 19 (Python 3.10 has no later one) raises on metadata that is not UTF-8 unless it gets this argument.
METADATA_OPTIONS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


class Video(Recording):
    def __init__(self, path: Path, frame_range: FrameRange = ALL_FRAMES) -> None:
        with self._open_container(path) as container:
            if not container.streams.video:
                raise RecordingError(f"{path}: has no video stream")
            stream = container.streams.video[0]
            check_size(stream.codec_context.width or 1, stream.codec_context.height or 1)
            super().__init__(path, stream.frames or None, float(stream.average_rate or DEFAULT_FPS), frame_range)

    def read_frames(self) -> Iterator[Frame]:
        limits, index, first_index = self.frame_range, -1, None
        with self._open_container(self.path) as container:
            stream = container.streams.video[0]
            # AVI's timestamps are in decoding order, not presentation order.
            has_timestamps = container.format.name != "avi" and stream.start_time is not None
            origin_sec = float(stream.start_time * stream.time_base) if has_timestamps else 0
            for index, video_frame in self._decode_frames(container, origin_sec if has_timestamps else None):
                has_timestamp = has_timestamps and video_frame.time is not None
                stamp_sec = video_frame.time if has_timestamp else origin_sec + index / (self.fps or DEFAULT_FPS)
                if limits.is_after_end(stamp_sec - origin_sec):
                    return
                if limits.is_before_start(stamp_sec - origin_sec):
                    continue
                first_index = index if first_index is None else first_index
                if (index - first_index) % limits.stride == 0:
                    rotated = np.rot90(video_frame.to_ndarray(format="bgr24"), round(video_frame.rotation / 90))
                    yield Frame(index, f"{index:06}", round(stamp_sec * 1e9), np.ascontiguousarray(rotated))
        if self.frame_count and index + 1 < self.frame_count:
            self.notes.append(
                f"{self.path}: only {index + 1} of the {self.frame_count} frames that it declares could be read"
            )

    def _decode_frames(self, container: Any, origin_sec: float | None) -> Iterator[tuple[int, Any]]:
        """Yield each frame with its index. With `origin_sec`, decoding begins at the key frame before the start."""
        damaged_count, index = 0, None
        skipped_pts: list[int] = []
        try:
            packets = container.demux(video=0)
            if origin_sec is not None and self.frame_range.start:
                packets, skipped_pts = _skip_packets(packets, origin_sec + self.frame_range.start)
            for packet in packets:
                try:
                    for video_frame in packet.decode():
                        if index is None:
                            index = sum(pts < video_frame.pts for pts in skipped_pts)
                        yield index, video_frame
                        index += 1
                except av.FFmpegError:
                    damaged_count += 1
        except av.FFmpegError as error:
            self.notes.append(f"{self.path}: the video is truncated ({error.strerror})")
        if damaged_count:
            self.notes.append(f"{self.path}: {damaged_count} damaged packets were skipped")

    @staticmethod
    def _open_container(path: Path) -> Any:
        try:
            # A playlist with a video suffix must not cause network access.
            return av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, **METADATA_OPTIONS)
        except av.FFmpegError as error:
            raise RecordingError(f"{path}: not a readable video ({error.strerror})") from None


def _skip_packets(packets: Iterator[Any], start_sec: float) -> tuple[Iterator[Any], list[int]]:
    """Return the packets from the last key frame at or before `start_sec`, and the timestamps read to find it.

    Unlike a seek, this keeps the frame numbers, by which labels are paired.
    """
    pending: list[Any] = []
    timestamps = []
    for packet in packets:
        if packet.pts is not None and packet.is_keyframe and packet.pts * packet.time_base <= start_sec:
            pending = []
        pending.append(packet)
        if packet.pts is not None and not packet.is_discard:
            timestamps.append(packet.pts)
            if packet.pts * packet.time_base > start_sec:
                break
    return chain(pending, packets), timestamps


@contextmanager
def open_video_writer(path: Path, fps: float) -> Iterator[Callable[[Bgr, int | None], None]]:
    """Yield `write_frame(bgr, stamp_ns)`. Encodes H.264 at the first frame's size, with a variable frame rate."""
    with av.open(str(path), "w") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream: Any = container.add_stream("libx264", rate, {"crf": "18", "preset": "veryfast"})
        is_constant_rate = path.suffix.lower() == ".avi"  # AVI has no timestamps
        codec = stream.codec_context
        codec.time_base = time_base = 1 / rate if is_constant_rate else TIME_BASE
        last_stamp_ns: int | None = None
        pts = -1  # negative until the first frame

        def write_frame(bgr: Bgr, stamp_ns: int | None) -> None:
            nonlocal last_stamp_ns, pts
            if pts < 0:
                codec.height, codec.width = get_size(bgr)
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
            gap_sec = 0.0
            if not is_constant_rate and stamp_ns is not None and last_stamp_ns is not None:
                gap_sec = (stamp_ns - last_stamp_ns) / 1e9
            interval_sec = gap_sec if 0 < gap_sec < MAX_STAMP_GAP_SEC else 1 / rate
            pts = 0 if pts < 0 else pts + max(round(interval_sec / time_base), 1)
            video_frame = av.VideoFrame.from_ndarray(bgr, format="bgr24")
            video_frame.pts, video_frame.time_base, last_stamp_ns = pts, time_base, stamp_ns
            container.mux(stream.encode(video_frame))

        yield write_frame
        if pts >= 0:
            container.mux(stream.encode())
