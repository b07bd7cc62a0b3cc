"""Serialise the output messages to CDR bytes, which the node publishes and bags store."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from usv_derain.core.errors import FrameError
from usv_derain.core.frames import Bgr
from usv_derain.geometry.camera_model import CameraModel
from usv_derain.geometry.detections import Detection
from usv_derain.messages.encodings import JPEG_FORMAT, encode_jpeg

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_MSGTYPES = (IMAGE, COMPRESSED_IMAGE)
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
DETECTIONS = "vision_msgs/msg/Detection2DArray"
DIAGNOSTICS = "diagnostic_msgs/msg/DiagnosticArray"
CONTACTS = "vision_msgs/msg/Detection3DArray"
POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
MARKERS = "visualization_msgs/msg/MarkerArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
OK, WARN, ERROR = 0, 1, 2

# The vision_msgs 4.1 definitions, so that bags can be read and written without ROS installed.
VISION_MSGS = {
    "Point2D": ("float64 x", "float64 y"),
    "Pose2D": ("vision_msgs/Point2D position", "float64 theta"),
    "BoundingBox2D": ("vision_msgs/Pose2D center", "float64 size_x", "float64 size_y"),
    "ObjectHypothesis": ("string class_id", "float64 score"),
    "ObjectHypothesisWithPose": ("vision_msgs/ObjectHypothesis hypothesis", "geometry_msgs/PoseWithCovariance pose"),
    "Detection2D": (
        "std_msgs/Header header",
        "vision_msgs/ObjectHypothesisWithPose[] results",
        "vision_msgs/BoundingBox2D bbox",
        "string id",
    ),
    "Detection2DArray": ("std_msgs/Header header", "vision_msgs/Detection2D[] detections"),
    "BoundingBox3D": ("geometry_msgs/Pose center", "geometry_msgs/Vector3 size"),
    "Detection3D": (
        "std_msgs/Header header",
        "vision_msgs/ObjectHypothesisWithPose[] results",
        "vision_msgs/BoundingBox3D bbox",
        "string id",
    ),
    "Detection3DArray": ("std_msgs/Header header", "vision_msgs/Detection3D[] detections"),
}
TYPESTORE = get_typestore(Stores.ROS2_HUMBLE)
for _name, _fields in VISION_MSGS.items():
    TYPESTORE.register(get_types_from_msg("\n".join(_fields), f"vision_msgs/msg/{_name}"))

Header = Any


def make_message(msgtype: str, *fields: Any) -> Any:
    full_name = msgtype if "/msg/" in msgtype else msgtype.replace("/", "/msg/")
    return TYPESTORE.types[full_name](*fields)


def serialize_message(msgtype: str, *fields: Any) -> bytes:
    return bytes(TYPESTORE.serialize_cdr(make_message(msgtype, *fields), msgtype))


def deserialize_message(data: bytes, msgtype: str) -> Any:
    try:
        return TYPESTORE.deserialize_cdr(data, msgtype)
    except SerdeError as error:
        raise FrameError(f"cannot deserialise the {msgtype} message ({error})") from None


def serialize_camera_info(info: Any) -> bytes:
    return bytes(TYPESTORE.serialize_cdr(info, CAMERA_INFO))


def make_header(stamp_ns: int, frame_id: str) -> Header:
    stamp = make_message("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
    return make_message("std_msgs/Header", stamp, frame_id)


def clear_stamp(data: bytes) -> bytes:
    """Zero the stamp of a serialised message that starts with a header."""
    return data[:4] + bytes(8) + data[12:]


def get_stamp_ns(header: Header) -> int:
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


def serialize_image(header: Header, bgr: Bgr) -> bytes:
    height, width = bgr.shape[:2]
    return serialize_message(IMAGE, header, height, width, "bgr8", 0, 3 * width, bgr.reshape(-1))


def serialize_jpeg(header: Header, bgr: Bgr, quality: int = 90) -> bytes:
    return serialize_message(COMPRESSED_IMAGE, header, JPEG_FORMAT, encode_jpeg(bgr, quality))


def serialize_detections(
    header: Header, detections: Sequence[Detection], camera_model: CameraModel | None = None
) -> bytes:
    """Each pose's position is the unit ray to the ship's waterline, or zero without `camera_model`."""
    boxes = [detection.box for detection in detections]
    rays = camera_model.compute_waterline_rays(boxes) if camera_model else [(0, 0, 0)] * len(boxes)
    identity_rotation, covariance = make_message("geometry_msgs/Quaternion", 0, 0, 0, 1), np.zeros(36)
    messages = []
    for detection, ray in zip(detections, rays, strict=True):
        x1, y1, x2, y2 = detection.box
        pose = make_message("geometry_msgs/Pose", make_message("geometry_msgs/Point", *ray), identity_rotation)
        hypothesis = make_message(
            "vision_msgs/ObjectHypothesisWithPose",
            make_message("vision_msgs/ObjectHypothesis", detection.label, detection.score),
            make_message("geometry_msgs/PoseWithCovariance", pose, covariance),
        )
        position = make_message("vision_msgs/Point2D", (x1 + x2) / 2, (y1 + y2) / 2)
        center = make_message("vision_msgs/Pose2D", position, 0)
        box = make_message("vision_msgs/BoundingBox2D", center, x2 - x1, y2 - y1)
        track_id = "" if detection.track_id is None else str(detection.track_id)
        messages.append(make_message("vision_msgs/Detection2D", header, [hypothesis], box, track_id))
    return serialize_message(DETECTIONS, header, messages)


def make_status(level: int, name: str, summary: str, hardware_id: str, values: Mapping[str, object]) -> Any:
    key_values = [make_message("diagnostic_msgs/KeyValue", key, str(value)) for key, value in values.items()]
    return make_message("diagnostic_msgs/DiagnosticStatus", level, name, summary, hardware_id, key_values)


def serialize_diagnostics(header: Header, statuses: Sequence[Any]) -> bytes:
    return serialize_message(DIAGNOSTICS, header, list(statuses))
