"""The messages of a bag that lie in a `FrameRange`."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from rosbags.interfaces import Connection, QosDurability

from usv_derain.core.frame_range import FrameRange
from usv_derain.messages import cdr, topics
from usv_derain.recordings.bag import Bag


class SelectedMessage(NamedTuple):
    message: tuple[Connection, int, bytes]
    # The message's index among all of its camera's, or None if it is not a frame.
    frame_index: int | None = None


def select_messages(
    bag: Bag, frame_range: FrameRange, camera_topics: Collection[str], include_other_topics: bool
) -> Iterator[SelectedMessage]:
    """Yield the messages by receive time. The state that was published before the start is repeated at the start."""
    frame_counts: Counter[str] = Counter()
    first_indices: dict[str, int] = {}
    earlier_state: dict[object, tuple[Connection, bytes]] = {}
    for message in bag.read_messages(*(() if include_other_topics else camera_topics)):
        connection, time_ns, data = message
        topic, elapsed_sec = connection.topic, (time_ns - bag.start_ns) / 1e9
        if frame_range.is_after_end(elapsed_sec):
            return
        is_frame, index = topic in camera_topics and connection.msgtype in cdr.CAMERA_MSGTYPES, frame_counts[topic]
        frame_counts[topic] += is_frame
        if frame_range.is_before_start(elapsed_sec):
            # Each publisher of static transforms sends its own, so none replaces another.
            is_static = f"/{topic}".endswith(topics.TF_STATIC)
            if is_static or connection.msgtype == cdr.CAMERA_INFO or (not is_frame and _is_latched(connection)):
                earlier_state[topic, bytes(data) if is_static else None] = connection, data
            continue
        for earlier_connection, earlier_data in earlier_state.values():
            yield SelectedMessage((earlier_connection, time_ns, earlier_data))
        earlier_state.clear()
        if not is_frame:
            yield SelectedMessage(message)
        elif (index - first_indices.setdefault(topic, index)) % frame_range.stride == 0:
            yield SelectedMessage(message, index)


def _is_latched(connection: Connection) -> bool:
    profiles = getattr(connection.ext, "offered_qos_profiles", ())
    is_transient_local = any(profile.durability == QosDurability.TRANSIENT_LOCAL for profile in profiles)
    return is_transient_local or bool(getattr(connection.ext, "latching", False))
