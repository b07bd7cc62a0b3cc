"""Write ROS 2 bags, including messages copied from ROS 1 or ROS 2 bags."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from rosbags.convert.converter import LATCH
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import TypesysError

from usv_derain.core.errors import FrameError
from usv_derain.core.output_files import atomic_write
from usv_derain.messages.cdr import TYPESTORE
from usv_derain.messages.topics import TF_STATIC
from usv_derain.recordings.bag import build_typestore, create_uri_safe_link
from usv_derain.recordings.ros1_conversion import convert_to_cdr, get_conversion, get_ros2_msgtype, is_ros1

log = logging.getLogger(__name__)

BAG_VERSION: Final = 8  # readable by Humble
UNKNOWN_HASH = "RIHS01_" + "0" * 64


class BagWriter:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[tuple[str, str], Connection] = {}

    def write_message(self, topic: str, msgtype: str, time_ns: int, data: bytes) -> None:
        if (topic, msgtype) not in self._connections:
            qos = LATCH if topic == TF_STATIC else []
            connection = self._writer.add_connection(topic, msgtype, typestore=TYPESTORE, offered_qos_profiles=qos)
            self._connections[topic, msgtype] = connection
        self._writer.write(self._connections[topic, msgtype], time_ns, data)

    def declare_topic(self, source: Connection) -> None:
        """Add the connection for a topic of another bag. Must precede `copy_message`."""
        key = source.topic, source.msgtype
        if key not in self._connections:
            add_connection = self._add_ros1_connection if is_ros1(source) else self._add_ros2_connection
            self._connections[key] = add_connection(source, source.ext)

    def copy_message(self, source: Connection, time_ns: int, data: bytes) -> None:
        try:
            self._writer.write(self._connections[source.topic, source.msgtype], time_ns, convert_to_cdr(source, data))
        except FrameError as error:
            log.warning("skipped %s", error)

    def _add_ros2_connection(self, source: Connection, extension: Any) -> Connection:
        msgtype, qos = source.msgtype, extension.offered_qos_profiles
        if source.msgdef.format == MessageDefinitionFormat.NONE:
            if msgtype in TYPESTORE.fielddefs:
                return self._writer.add_connection(source.topic, msgtype, typestore=TYPESTORE, offered_qos_profiles=qos)
            if self._writer.storage_plugin == StoragePlugin.SQLITE3:
                self._writer.added_types.add(msgtype)  # the source has no definition, so none is stored
        type_hash = source.digest or _compute_type_hash(source)
        return self._writer.add_connection(
            source.topic, msgtype, msgdef=source.msgdef.data, rihs01=type_hash, offered_qos_profiles=qos
        )

    def _add_ros1_connection(self, source: Connection, extension: Any) -> Connection:
        msgtype, ros2_typestore = get_ros2_msgtype(source), get_conversion(source).typestore
        qos = LATCH if extension.latching else []
        topic = "/" + source.topic.lstrip("/")
        return self._writer.add_connection(topic, msgtype, typestore=ros2_typestore, offered_qos_profiles=qos)


def _compute_type_hash(source: Connection) -> str:
    try:
        return build_typestore(source.msgtype, source.msgdef.data).hash_rihs01(source.msgtype)
    except (TypesysError, KeyError):
        return UNKNOWN_HASH


@contextmanager
def open_bag_writer(path: Path) -> Iterator[BagWriter]:
    """Write a bag directory in sqlite3, which every ROS 2 distribution plays, or a single `.mcap` or `.db3` file."""
    is_single_file = path.suffix in (".mcap", ".db3")
    storage = StoragePlugin.MCAP if path.suffix == ".mcap" else StoragePlugin.SQLITE3
    with atomic_write(path) as temp_path, create_uri_safe_link(temp_path.parent) as temp_directory:
        bag_directory = temp_directory / "work.d" / "bag_0"
        with Writer(bag_directory, version=BAG_VERSION, storage_plugin=storage) as writer:
            yield BagWriter(writer)
        written_path = bag_directory / f"bag_0{path.suffix}" if is_single_file else bag_directory
        written_path.rename(temp_path)
