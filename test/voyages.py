"""Rendered bags with known geometry, and a fast path from boxes to contacts."""

from types import SimpleNamespace

import numpy as np
from scenes import START_NS

from usv_derain import Settings
from usv_derain.camera_processor import CameraProcessor, ProcessedFrame
from usv_derain.contact_processor import ContactProcessor
from usv_derain.geometry.detections import Detection
from usv_derain.messages import cdr, topics
from usv_derain.pipeline.cut_edges import find_cut_edges
from usv_derain.pipeline.result import Result, Weather
from usv_derain.recordings.bag_writer import open_bag_writer
from usv_derain.synthetic.rig import FIXED_FRAME, VESSEL_FRAME, CameraRig, serialize_transform
from usv_derain.synthetic.voyage import Ship, Voyage

RIG = CameraRig((540, 960), height_m=3, yaw_deg=25)
VOYAGE = Voyage([Ship(50, 41, 12, (1.5, 1)), Ship(80, 24, 18, (2, 0)), Ship(118, 7, 28, (1, 0))], speed=2)


def get_stamp_ns(time_sec):
    return START_NS + round(time_sec * 1e9)


def serialize_odometry(voyage, time_sec, stamp_ns=None):
    return serialize_transform(
        FIXED_FRAME, VESSEL_FRAME, stamp_ns or get_stamp_ns(time_sec), voyage.get_vessel_pose(time_sec)
    )


def serialize_labels(voyage, time_sec):
    header, detections = cdr.make_header(get_stamp_ns(time_sec), VESSEL_FRAME), []
    for index, position in enumerate(voyage.get_ship_positions(time_sec)):
        parts = (
            cdr.make_message("geometry_msgs/Point", *position),
            cdr.make_message("geometry_msgs/Quaternion", 0, 0, 0, 1),
        )
        pose, size = cdr.make_message("geometry_msgs/Pose", *parts), cdr.make_message("geometry_msgs/Vector3", 1, 1, 1)
        box = cdr.make_message("vision_msgs/BoundingBox3D", pose, size)
        detections.append(cdr.make_message("vision_msgs/Detection3D", header, [], box, f"ship{index}"))
    return cdr.serialize_message(cdr.CONTACTS, header, detections)


def write_voyage_bag(path, frame_count, voyage=VOYAGE, rigs=None, black_indices=(), has_tf=True):
    """Frames at 10 Hz. TF is at 25 Hz, and each image is recorded before the transform that follows its stamp."""
    rigs, messages = rigs or {"cam": RIG}, []
    for name, rig in rigs.items():
        messages += [(-0.1, topics.TF_STATIC, cdr.TRANSFORMS, rig.serialize_mounting())] * has_tf
        for index in range(frame_count):
            time_sec, stamp_ns = index / 10, get_stamp_ns(index / 10)
            bgr = voyage.render_frame(rig, time_sec) * (index not in black_indices)
            messages.append((time_sec, f"/{name}/camera_info", cdr.CAMERA_INFO, rig.serialize_info(stamp_ns)))
            messages.append(
                (
                    time_sec,
                    f"/{name}/image_raw",
                    cdr.IMAGE,
                    cdr.serialize_image(cdr.make_header(stamp_ns, rig.frame_id), bgr),
                )
            )
    messages += [
        (index / 10, "/truth", cdr.CONTACTS, serialize_labels(voyage, index / 10)) for index in range(frame_count)
    ]
    for time_sec in np.arange(-0.03, frame_count / 10, 0.04) if has_tf else ():
        messages.append((time_sec, topics.TF, cdr.TRANSFORMS, serialize_odometry(voyage, time_sec)))
    with open_bag_writer(path) as bag:
        for time_sec, topic, msgtype, data in sorted(messages, key=lambda message: message[0]):
            bag.write_message(topic, msgtype, get_stamp_ns(time_sec), data)
    return path


class BoxSimulation:
    """Feeds the true boxes of a voyage to a `ContactProcessor`, in place of the detector's."""

    def __init__(self, voyage, *rigs, seed=0, **settings):
        self.voyage, self.processor, self.rng, self.cameras = (
            voyage,
            ContactProcessor(),
            np.random.default_rng(seed),
            {},
        )
        for rig in rigs:
            camera = self.cameras[rig] = CameraProcessor(
                SimpleNamespace(settings=Settings(**settings)), "/image", rig.frame_id
            )
            camera.process_camera_info(rig.serialize_info(0))
            self.processor.add_transforms(rig.serialize_mounting(), True)

    def run_frame(
        self, rig, time_sec, *, change_boxes=lambda boxes: boxes, jitter=0.02, odometry=None, bgr=None, blind=None
    ):
        """Return the frame's contacts. Without `bgr` there is no horizon to see. The boxes have no track ids."""
        boxes, (height, width) = change_boxes(self.voyage.get_boxes(rig, time_sec)), rig.size
        sizes = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        boxes = (boxes + self.rng.normal(0, 1, boxes.shape) * np.hypot(jitter * sizes, 35 * jitter)).clip(
            0, (width, height) * 2
        )
        boxes = boxes[(boxes[:, 2:] - boxes[:, :2] > 3).all(1)][: 0 if blind else None]
        detections = [
            Detection(tuple(box), 0.8, "ship", None, cut)
            for box, cut in zip(boxes, find_cut_edges(boxes, rig.size, None), strict=True)
        ]
        bgr = np.zeros((*rig.size, 3), np.uint8) if bgr is None else bgr
        header = cdr.make_header(get_stamp_ns(time_sec), rig.frame_id)
        frame = ProcessedFrame(
            header, bgr, Result(bgr, Weather(0, 0), detections, True, blind), get_stamp_ns(time_sec) / 1e9
        )
        self.processor.add_transforms(odometry or serialize_odometry(self.voyage, time_sec), False)
        self.processor.add_frame(self.cameras[rig], frame, time_sec)
        results = list(self.processor.resolve_frames())
        return results[0].contacts if results else None
