"""Read a ROS 1 or ROS 2 bag, split or not, as one stream of messages."""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from usv_derain.core.errors import FrameError, InputError, RecordingError
from usv_derain.messages.cdr import TYPESTORE, deserialize_message
from usv_derain.recordings.bag_files import list_bag_files
from usv_derain.recordings.truncated_mcap import TruncatedMcapReader, is_truncated_mcap

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
LINK_PREFIX = "usv_derain_link_"
REPAIR_HINTS = {
    ".bag": "run `rosbag reindex` on it",
    ".mcap": "run `mcap recover` on it",
    ".db3": "run `sqlite3 OLD.db3 .recover | sqlite3 NEW.db3`, then `ros2 bag reindex`",
}


class Bag:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path = path
        self.notes: list[str] = []
        files = list_bag_files(path)
        suffixes = {_get_storage_suffix(file) for file in files}
        self.is_ros1 = suffixes == {".bag"}
        self._repair_hint = REPAIR_HINTS[max(suffixes)]
        if ".bag" in suffixes and not self.is_ros1:
            raise RecordingError(f"{path}: contains both ROS 1 and ROS 2 bags; pass the path of one of them")
        for file in files:
            if (journal := Path(f"{file}-wal")).exists() and journal.stat().st_size:
                raise RecordingError(
                    f"{file} was not closed; run `sqlite3 FILE 'PRAGMA wal_checkpoint'`, then `ros2 bag reindex`"
                )
        has_metadata = (path / "metadata.yaml").is_file() and not self.is_ros1
        use_metadata = has_metadata and not any(map(is_truncated_mcap, files))
        with self._translate_errors():
            self._readers = [self._open_reader(source, stack) for source in ([path] if use_metadata else files)]
        self.connections: list[Connection] = [
            connection for reader in self._readers for connection in reader.connections
        ]
        nonempty_readers = [reader for reader in self._readers if reader.message_count]
        self.start_ns = min((reader.start_time for reader in nonempty_readers), default=0)
        self.duration_sec = sum(reader.end_time - reader.start_time for reader in nonempty_readers) / 1e9

    def count_messages(self, msgtypes: Collection[str]) -> dict[str, int]:
        """Return the message count of each non-empty topic whose type is in `msgtypes`."""
        counts: dict[str, int] = {}
        for connection in self.connections:
            if connection.msgtype in msgtypes and connection.msgcount:
                counts[connection.topic] = counts.get(connection.topic, 0) + connection.msgcount
        return counts

    def read_messages(self, *topics: str) -> Iterator[tuple[Connection, int, bytes]]:
        """Yield the messages on `topics`, or all if none is given."""
        with self._translate_errors():
            for reader in self._readers:
                if selected := [each for each in reader.connections if not topics or each.topic in topics]:
                    for connection, time_ns, data in reader.messages(selected):
                        # Per-message compression is declared only in metadata.yaml, which may be missing.
                        if not self.is_ros1 and data[:4] == ZSTD_MAGIC:
                            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                        yield connection, time_ns, data

    def deserialize_message(self, connection: Connection, data: bytes) -> Any:
        has_definition = connection.msgdef.format == MessageDefinitionFormat.MSG
        if not self.is_ros1 and (connection.msgtype.startswith("sensor_msgs/") or not has_definition):
            return deserialize_message(data, connection.msgtype)
        try:
            typestore = build_typestore(connection.msgtype, connection.msgdef.data)
            deserialize = typestore.deserialize_ros1 if self.is_ros1 else typestore.deserialize_cdr
            return deserialize(data, connection.msgtype)
        except (SerdeError, TypesysError) as error:
            raise FrameError(f"cannot deserialise the {connection.msgtype} message ({error})") from None

    def _open_reader(self, path: Path, stack: ExitStack) -> Any:
        if self.is_ros1:
            return stack.enter_context(rosbag1.Reader(path))
        if path.suffix == ".zstd":
            temp_directory = stack.enter_context(tempfile.TemporaryDirectory())
            decompressed_path = Path(temp_directory, f"part{_get_storage_suffix(path)}")
            with path.open("rb") as source, decompressed_path.open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
            path = decompressed_path
        if path.is_file() and is_truncated_mcap(path):
            reader = TruncatedMcapReader(path)
            duration_sec = max(reader.end_time - reader.start_time, 0) / 1e9
            self.notes.append(
                f"{path} is truncated: read the {reader.message_count} messages ({duration_sec:.1f} s) that are intact"
            )
            return reader
        return stack.enter_context(rosbag2.Reader(stack.enter_context(create_uri_safe_link(path))))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Re-raise a reader's error as a `RecordingError` that names the repair command."""
        try:
            yield
        except (InputError, PermissionError):
            raise
        except Exception as error:  # corrupt data can raise any error of sqlite, bz2, lz4, zstd or struct
            is_metadata_error = any(word in str(error) for word in ("metadata", "YAML", "missing:"))
            hint = "remove metadata.yaml and run `ros2 bag reindex`" if is_metadata_error else self._repair_hint
            one_line_message = " ".join(str(error).split())
            # Show the bag's name in place of the temporary symlink's path.
            cause = re.sub(rf"\S*{LINK_PREFIX}\w+/bag(\.\w+)?", lambda _: self.path.name, one_line_message)
            raise RecordingError(f"{self.path}: damaged bag ({cause}); {hint}") from None


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    with ExitStack() as stack:
        yield Bag(path, stack)


@contextmanager
def create_uri_safe_link(path: Path) -> Iterator[Path]:
    """Yield a symlink to `path`: rosbags puts paths into SQLite URIs unescaped, where `#`, `?` and `%` are reserved."""
    with tempfile.TemporaryDirectory(prefix=LINK_PREFIX) as temp_directory:
        link = Path(temp_directory, "bag" if path.is_dir() else f"bag{path.suffix.lower()}")
        link.symlink_to(path.absolute())
        yield link


@cache
def build_typestore(msgtype: str, definition: str) -> Typestore:
    """Build a typestore from a bag's `definition`. One per type, so an invalid definition affects no other topic."""
    typestore = get_typestore(Stores.EMPTY)
    bag_types = get_types_from_msg(definition, msgtype)
    time_types = {
        name: fields for name, fields in TYPESTORE.fielddefs.items() if name.startswith("builtin_interfaces/")
    }
    typestore.register(time_types | bag_types)
    return typestore


def _get_storage_suffix(file: Path) -> str:
    suffix = Path(file.name.lower().removesuffix(".zstd")).suffix
    return suffix if suffix in REPAIR_HINTS else ".bag"
