"""The topics of a bag that say where a camera is and how it sees: CameraInfo and TF."""

from collections.abc import Iterator
from itertools import count

from rosbags.interfaces import Connection

from usv_derain.messages import cdr, topics
from usv_derain.recordings.bag import open_bag
from usv_derain.recordings.bag_camera import BagCamera, read_frame
from usv_derain.recordings.recording import Frame
from usv_derain.recordings.ros1_conversion import convert_to_cdr, get_ros2_msgtype

CAMERA_INFO = "camera_info"


def is_camera_info(connection: Connection, camera_topic: str) -> bool:
    info_topic = topics.get_camera_info_topic("/" + camera_topic.lstrip("/"))
    return connection.msgtype == cdr.CAMERA_INFO and "/" + connection.topic.lstrip("/") == info_topic


def get_transform_topic(connection: Connection, camera_topic: str) -> str | None:
    """Return `TF` or `TF_STATIC` if the connection is that topic, globally or in one of the camera's namespaces."""
    namespace, _, name = ("/" + connection.topic.lstrip("/")).rpartition("/")
    is_in_scope = ("/" + camera_topic.lstrip("/")).startswith(f"{namespace}/")
    is_transform = get_ros2_msgtype(connection) == cdr.TRANSFORMS and f"/{name}" in (topics.TF, topics.TF_STATIC)
    return f"/{name}" if is_transform and is_in_scope else None


def read_frames_with_context(camera: BagCamera) -> Iterator[Frame | tuple[str, bytes]]:
    """Yield the frames, and the CDR messages of `CAMERA_INFO`, `TF` and `TF_STATIC`, in the bag's order."""
    with open_bag(camera.path) as bag:
        roles = {
            connection.topic: role
            for connection in bag.connections
            if (
                role := CAMERA_INFO
                if is_camera_info(connection, camera.topic)
                else get_transform_topic(connection, camera.topic)
            )
        }
        indices = count()
        for connection, time_ns, data in bag.read_messages(camera.topic, *roles):
            if connection.topic == camera.topic:
                yield read_frame(bag, next(indices), connection, time_ns, data)
            else:
                yield roles[connection.topic], convert_to_cdr(connection, data)
