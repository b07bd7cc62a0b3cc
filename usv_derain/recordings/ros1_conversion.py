"""Convert the messages of a ROS 1 bag to CDR."""

import contextlib
import io
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from rosbags.convert.converter import STATIC_MSGTYPE_RENAMES, generate_message_converter
from rosbags.interfaces import Connection, ConnectionExtRosbag1
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_typestore
from rosbags.typesys.store import Typestore

from usv_derain.core.errors import FrameError, RecordingError
from usv_derain.messages.cdr import TYPESTORE
from usv_derain.recordings.bag import build_typestore


class Conversion(NamedTuple):
    typestore: Typestore
    convert: Callable[[bytes], Any]


def is_ros1(connection: Connection) -> bool:
    return isinstance(connection.ext, ConnectionExtRosbag1)


def get_ros2_msgtype(connection: Connection) -> str:
    return (
        str(STATIC_MSGTYPE_RENAMES.get(connection.msgtype, connection.msgtype))
        if is_ros1(connection)
        else connection.msgtype
    )


def get_conversion(connection: Connection) -> Conversion:
    try:
        return _build_conversion(connection.msgtype, get_ros2_msgtype(connection), connection.msgdef.data)
    except (TypesysError, KeyError) as error:
        raise RecordingError(
            f"{connection.topic}: its type {connection.msgtype} cannot be converted to ROS 2 ({error})"
        ) from None


def convert_to_cdr(connection: Connection, data: bytes) -> bytes:
    """Return a message of a ROS 1 or ROS 2 bag as CDR. Raise `FrameError` if it does not match its type."""
    try:
        return bytes(get_conversion(connection).convert(data)) if is_ros1(connection) else data
    except RecordingError:
        raise
    except (SerdeError, AssertionError, ValueError, IndexError) as error:
        raise FrameError(f"{connection.topic}: a message does not match its type ({error})") from None


@cache
def _build_conversion(ros1_msgtype: str, msgtype: str, definition: str) -> Conversion:
    ros1_typestore, typestore = build_typestore(ros1_msgtype, definition), get_typestore(Stores.EMPTY)
    typestore.register(ros1_typestore.fielddefs | TYPESTORE.fielddefs)
    with contextlib.redirect_stdout(io.StringIO()):
        convert = generate_message_converter(
            ros1_typestore, typestore, ros1_msgtype, msgtype, {}, src_is2=False, dst_is2=True
        )
    return Conversion(typestore, convert)
