"""Read the intact messages of a truncated MCAP file.

The `mcap` package's reader drops the whole last chunk, which in a short bag holds every message.
"""

import io
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.records import Channel, Message, Schema
from rosbags.interfaces import Connection, ConnectionExtRosbag2, MessageDefinition, MessageDefinitionFormat

MAGIC = b"\x89MCAP0\r\n"
RECORD_HEADER = struct.Struct("<BQ")
CHUNK_HEADER = struct.Struct("<QQQII")
DEFINITION_FORMATS = {"ros2msg": MessageDefinitionFormat.MSG, "ros2idl": MessageDefinitionFormat.IDL}


def is_truncated_mcap(path: Path) -> bool:
    with path.open("rb") as file:
        prefix = file.read(len(MAGIC))
        file.seek(max(path.stat().st_size - len(MAGIC), len(prefix)))
        return path.suffix == ".mcap" and MAGIC.startswith(prefix) and file.read() != MAGIC


class TruncatedMcapReader:
    """Implements the subset of the rosbags reader interface that `Bag` uses."""

    def __init__(self, path: Path) -> None:
        self._path = path
        schemas, channels = {0: Schema(id=0, data=b"", encoding="", name="")}, {}
        message_counts: dict[int, int] = {}
        self.start_time, self.end_time = 2**63, 0
        for record in self._read_records():
            if isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                channels[record.id] = record
            else:
                message_counts[record.channel_id] = message_counts.get(record.channel_id, 0) + 1
                self.start_time = min(self.start_time, record.log_time)
                self.end_time = max(self.end_time, record.log_time)
        self.connections = []
        for channel_id, channel in channels.items():
            schema = schemas.get(channel.schema_id, schemas[0])
            definition_format = DEFINITION_FORMATS.get(schema.encoding, MessageDefinitionFormat.NONE)
            definition = MessageDefinition(definition_format, schema.data.decode())
            extension = ConnectionExtRosbag2(channel.message_encoding, [])
            message_count = message_counts.get(channel_id, 0)
            self.connections.append(
                Connection(channel_id, channel.topic, schema.name, definition, "", message_count, extension, self)
            )
        self.message_count = sum(message_counts.values())

    def messages(self, connections: Collection[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        connections_by_id = {connection.id: connection for connection in connections}
        for record in self._read_records():
            if isinstance(record, Message) and record.channel_id in connections_by_id:
                yield connections_by_id[record.channel_id], record.log_time, record.data

    def _read_records(self) -> Iterator[Schema | Channel | Message]:
        with self._path.open("rb") as file:
            file.seek(len(MAGIC))
            try:
                yield from _parse_records(file, self._path.stat().st_size)
            except (struct.error, zstandard.ZstdError, RuntimeError, ValueError, EndOfFile):
                return  # the bytes after the last completed write are arbitrary


def _parse_records(file: BinaryIO, max_length: int) -> Iterator[Schema | Channel | Message]:
    # Opcode 0 is invalid: it marks a zero-filled tail.
    while len(header := file.read(RECORD_HEADER.size)) == RECORD_HEADER.size and header[0]:
        opcode, length = RECORD_HEADER.unpack(header)
        body = file.read(min(length, max_length))
        stream = ReadDataStream(io.BytesIO(body))
        if opcode == Opcode.CHUNK:
            content = _decompress_chunk(body)
            yield from _parse_records(io.BytesIO(content), len(content))
        elif len(body) < length:
            return
        elif opcode == Opcode.MESSAGE:
            yield Message.read(stream, length)
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            yield Schema.read(stream) if opcode == Opcode.SCHEMA else Channel.read(stream)


def _decompress_chunk(body: bytes) -> bytes:
    name_length = CHUNK_HEADER.unpack_from(body)[-1]
    name_end = CHUNK_HEADER.size + name_length
    # The compression name is followed by the 8-byte length of the records.
    compression, content = body[CHUNK_HEADER.size : name_end], body[name_end + 8 :]
    if compression == b"zstd":
        return zstandard.ZstdDecompressor().decompressobj().decompress(content)
    return lz4.frame.LZ4FrameDecompressor().decompress(content) if compression == b"lz4" else content
