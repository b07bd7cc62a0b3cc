"""Serialise contacts: as detections, as point clouds of their motion and extent, and as markers."""

import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.geometry.contacts import Contacts
from usv_derain.messages import cdr
from usv_derain.messages.cdr import Header, make_message

UNKNOWN_ORIENTATION_COVARIANCE = np.pi**2 / 3 * np.eye(3)
CDR_LITTLE_ENDIAN, ONE_ELEMENT = b"\0\1\0\0", struct.pack("<I", 1)
POINT_SPACING_M, MAX_POINTS_PER_CONTACT = 0.25, 400
# Above the sea, so that a costmap's height filter keeps the points.
POINT_HEIGHT_M = 0.5
FLOAT32 = 7
CUBE, LINE_LIST, TEXT, ADD, DELETE_ALL = 1, 5, 9, 0, 3
VELOCITY_LINE_SEC = 10
MARKER_LIFETIME_SEC = 2
SEEN_COLOR, PREDICTED_COLOR, LINE_COLOR = (1.0, 0.6, 0.0, 0.9), (0.6, 0.6, 0.6, 0.6), (1.0, 1.0, 1.0, 1.0)
MAX_SEEN_AGE_SEC = 0.5


def serialize_contacts(header: Header, contacts: Contacts) -> bytes:
    """Write the CDR directly, since building the messages' objects takes 20 times as long. A test compares both."""
    # Each row is the float64 fields of one Detection3D: score, pose, covariance, the box's pose and its size.
    rows = np.zeros((len(contacts.ids), 54), "<f8")
    rows[:, 0], rows[:, 51:] = contacts.scores, contacts.sizes
    rows[:, 1:8] = rows[:, 44:51] = _compute_poses(contacts)
    covariances = rows[:, 8:44].reshape(-1, 6, 6)
    covariances[:, :3, :3], covariances[:, 3:, 3:] = contacts.covariances, UNKNOWN_ORIENTATION_COVARIANCE
    header_data = struct.pack("<iI", header.stamp.sec, header.stamp.nanosec) + _encode_string(header.frame_id)
    body = bytearray(header_data + struct.pack("<I", len(rows)))
    for contact_id, label, row in zip(contacts.ids, contacts.labels, rows, strict=True):
        body += header_data + ONE_ELEMENT + _encode_string(label)
        body += bytes(len(body) % 8) + row.tobytes() + _encode_string(contact_id)
    return CDR_LITTLE_ENDIAN + body


def serialize_motion(header: Header, contacts: Contacts) -> bytes:
    """One point per contact, in the order of `serialize_contacts`."""
    fields = {
        **dict(zip("xyz", contacts.positions.T, strict=True)),
        **dict(zip(("vx", "vy", "vz"), contacts.velocities.T, strict=True)),
        "speed_sigma": contacts.speed_sigmas,
        "cpa_distance": contacts.approach_distances,
        "cpa_time": contacts.approach_times_sec,
        "unseen_time": contacts.unseen_sec,
    }
    return _serialize_cloud(header, fields)


def serialize_obstacles(header: Header, contacts: Contacts) -> bytes:
    """Points across the width of each contact whose range is known."""
    positions, widths = contacts.positions[contacts.is_range_known], contacts.sizes[contacts.is_range_known, 1]
    directions = np.cross(contacts.up, positions - contacts.camera_position)
    spans = directions * (widths / np.maximum(np.linalg.norm(directions, axis=1), 1e-9))[:, None]
    counts = np.minimum(widths / POINT_SPACING_M + 2, MAX_POINTS_PER_CONTACT).astype(int)
    owners = np.arange(len(counts)).repeat(counts)
    fractions = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]) / (counts[owners] - 1) - 0.5
    points = positions[owners] + fractions[:, None] * spans[owners] + POINT_HEIGHT_M * contacts.up
    return _serialize_cloud(header, dict(zip("xyz", points.T, strict=True)))


def serialize_markers(header: Header, contacts: Contacts) -> bytes:
    """A box and a velocity line for each contact, or only its bearing line if the range is unknown; and a label."""
    markers = [_make_marker(header, "", 0, CUBE, action=DELETE_ALL)]
    lines: list[Any] = []
    for index, pose in enumerate(_compute_poses(contacts).tolist()):
        position, size = contacts.positions[index], contacts.sizes[index]
        text = f"{contacts.labels[index]} {contacts.ids[index]}\n"
        if contacts.is_range_known[index]:
            color = SEEN_COLOR if contacts.unseen_sec[index] < MAX_SEEN_AGE_SEC else PREDICTED_COLOR
            markers.append(_make_marker(header, "extent", index, CUBE, _make_pose(pose[:3], pose[3:]), size, color))
            lines += position, position + VELOCITY_LINE_SEC * contacts.velocities[index]
            text += f"CPA {contacts.approach_distances[index]:.0f} m in {contacts.approach_times_sec[index]:.0f} s"
        else:
            lines += contacts.camera_position, position
            text += "range unknown"
        text_height = 1 + float(np.linalg.norm(position - contacts.camera_position)) / 40
        text_pose = _make_pose(position + (size[2] + text_height) * contacts.up)
        markers.append(_make_marker(header, "label", index, TEXT, text_pose, (0, 0, text_height), text=text))
    if lines:
        markers.append(_make_marker(header, "lines", 0, LINE_LIST, scale=(0.3, 0, 0), points=lines))
    return cdr.serialize_message(cdr.MARKERS, markers)


def _make_pose(position: Any, quaternion: Any = (0, 0, 0, 1)) -> Any:
    point, orientation = (
        make_message("geometry_msgs/Point", *position),
        make_message("geometry_msgs/Quaternion", *quaternion),
    )
    return make_message("geometry_msgs/Pose", point, orientation)


def _compute_poses(contacts: Contacts) -> NDArray[Any]:
    """Return the positions and quaternions. Each pose's x axis points away from the camera."""
    poses, offsets = np.zeros((len(contacts.ids), 7)), contacts.positions - contacts.camera_position
    half_yaws = np.arctan2(offsets[:, 1], offsets[:, 0]) / 2
    poses[:, :3], poses[:, 5], poses[:, 6] = contacts.positions, np.sin(half_yaws), np.cos(half_yaws)
    return poses


@lru_cache(1024)
def _encode_string(text: str) -> bytes:
    """Return a CDR string, padded to a multiple of 4 bytes."""
    data = text.encode() + b"\0"
    return struct.pack("<I", len(data)) + data + bytes(-len(data) % 4)


def _serialize_cloud(header: Header, columns: Mapping[str, NDArray[Any]]) -> bytes:
    points = np.array(list(columns.values()), "<f4").T.copy()
    fields = [make_message("sensor_msgs/PointField", name, 4 * index, FLOAT32, 1) for index, name in enumerate(columns)]
    layout = 1, len(points), fields, False, 4 * len(fields), points.nbytes
    return cdr.serialize_message(
        cdr.POINT_CLOUD, header, *layout, points.ravel().view(np.uint8), not np.isnan(points).any()
    )


def _make_marker(
    header: Header,
    namespace: str,
    marker_id: int,
    marker_type: int,
    pose: Any = None,
    scale: Any = (1, 1, 1),
    color: Any = LINE_COLOR,
    *,
    action: int = ADD,
    points: Any = (),
    text: str = "",
) -> Any:
    no_bytes = np.zeros(0, np.uint8)
    return cdr.TYPESTORE.types["visualization_msgs/msg/Marker"](
        header=header,
        ns=namespace,
        id=marker_id,
        type=marker_type,
        action=action,
        pose=pose or _make_pose((0, 0, 0)),
        scale=make_message("geometry_msgs/Vector3", *scale),
        color=make_message("std_msgs/ColorRGBA", *color),
        lifetime=make_message("builtin_interfaces/Duration", MARKER_LIFETIME_SEC, 0),
        frame_locked=False,
        points=[make_message("geometry_msgs/Point", *point) for point in points],
        colors=[],
        texture_resource="",
        texture=make_message(cdr.COMPRESSED_IMAGE, header, "", no_bytes),
        uv_coordinates=[],
        text=text,
        mesh_resource="",
        mesh_file=make_message("visualization_msgs/MeshFile", "", no_bytes),
        mesh_use_embedded_materials=False,
    )
