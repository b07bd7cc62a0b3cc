"""One camera topic of a bag."""

from collections.abc import Iterator
from pathlib import Path

from rosbags.interfaces import Connection

from usv_derain.core.errors import FrameError, RecordingError
from usv_derain.core.frame_range import ALL_FRAMES, FrameRange
from usv_derain.messages.cdr import CAMERA_MSGTYPES, get_stamp_ns
from usv_derain.messages.encodings import DepthImageError, decode_message
from usv_derain.recordings.bag import Bag, open_bag
from usv_derain.recordings.bag_range import select_messages
from usv_derain.recordings.recording import Frame, Recording


class BagCamera(Recording):
    def __init__(
        self, path: Path, topic: str | None, excluded_topic: str | None = None, frame_range: FrameRange = ALL_FRAMES
    ) -> None:
        with open_bag(path) as bag:
            message_counts = bag.count_messages(CAMERA_MSGTYPES)
            if topic is None:
                topic = _select_camera_topic(bag, list(message_counts), excluded_topic)
            self.topic = find_topic(bag, topic, CAMERA_MSGTYPES)
            frame_count = message_counts[self.topic]
            has_rate = frame_count > 1 and bag.duration_sec > 1e-3
            fps = (frame_count - 1) / bag.duration_sec if has_rate else None
            super().__init__(path, frame_count, fps, frame_range)
            self.notes += bag.notes

    def read_frames(self) -> Iterator[Frame]:
        with open_bag(self.path) as bag:
            for message, index in select_messages(bag, self.frame_range, [self.topic], include_other_topics=False):
                if index is not None:
                    yield read_frame(bag, index, *message)


def find_topic(bag: Bag, topic: str, msgtypes: tuple[str, ...]) -> str:
    """Return the bag's spelling of `topic`, which may differ by a leading slash."""
    available_topics = bag.count_messages(msgtypes)
    for name in available_topics:
        if name.lstrip("/") == topic.lstrip("/"):
            return name
    raise RecordingError(
        f"{bag.path}: no {' or '.join(msgtypes)} on {topic}; it has {', '.join(available_topics) or 'none'}"
    )


def read_frame(bag: Bag, index: int, connection: Connection, time_ns: int, data: bytes) -> Frame:
    """Decode one camera message. A corrupt message gives a `Frame` with `error` set; a depth image raises."""
    name, header = f"{index:06}", None
    try:
        message = bag.deserialize_message(connection, data)
        header = message.header
        return Frame(index, name, get_stamp_ns(header) or time_ns, decode_message(message), header=header)
    except DepthImageError as error:
        raise DepthImageError(f"{connection.topic}: {error}") from None
    except FrameError as error:
        return Frame(index, name, time_ns, None, f"{connection.topic}, frame {index}: {error}", header)


def _select_camera_topic(bag: Bag, camera_topics: list[str], excluded_topic: str | None) -> str:
    """Return the only camera topic other than `excluded_topic`. Depth topics are ignored if there are several."""
    candidates = [topic for topic in camera_topics if topic != excluded_topic]
    if len(candidates) > 1:
        candidates = [topic for topic in candidates if not _is_depth_topic(bag, topic)]
    if len(candidates) == 1:
        return candidates[0]
    hint = f"choose one with --topic: {', '.join(candidates)}" if candidates else "; ".join(bag.notes or camera_topics)
    raise RecordingError(f"{bag.path}: has {len(candidates) or 'no'} camera topics. {hint}".strip())


def _is_depth_topic(bag: Bag, topic: str) -> bool:
    try:
        read_frame(bag, 0, *next(bag.read_messages(topic)))
    except DepthImageError:
        return True
    return False
