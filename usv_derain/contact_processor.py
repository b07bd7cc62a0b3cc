"""The frames of all cameras and TF in, contacts out. The nodes, `process` and `evaluate` all use it."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from usv_derain.camera_processor import CameraProcessor, OutputMessage, ProcessedFrame
from usv_derain.core.errors import ConfigurationError, InputError
from usv_derain.core.frames import get_size
from usv_derain.geometry.camera_model import CameraModel
from usv_derain.geometry.camera_pose import CameraPose, locate_camera
from usv_derain.geometry.contacts import Contacts
from usv_derain.geometry.horizon_fit import AttitudeRefiner
from usv_derain.geometry.sightings import measure_sightings
from usv_derain.geometry.transforms import LateTransformError, TransformBuffer
from usv_derain.messages import cdr, contact_messages, topics
from usv_derain.tracking.contact_estimates import OwnVelocity, estimate_contacts
from usv_derain.tracking.contact_tracker import ContactTracker

# By topic: the message type and its serialiser.
CONTACT_OUTPUTS = {
    topics.CONTACTS: (cdr.CONTACTS, contact_messages.serialize_contacts),
    topics.CONTACT_MOTION: (cdr.POINT_CLOUD, contact_messages.serialize_motion),
    topics.CONTACT_POINTS: (cdr.POINT_CLOUD, contact_messages.serialize_obstacles),
    topics.CONTACT_MARKERS: (cdr.MARKERS, contact_messages.serialize_markers),
}
# Once the wait for TF is over, a transform this close to the stamp is used as it is.
TRANSFORM_TOLERANCE_NS = 30 * 10**6
# The detections of these frames are not where the ships are now.
STALE_REASONS = ("frozen", "no signal")


@dataclass(frozen=True)
class StampedContacts:
    header: cdr.Header
    contacts: Contacts

    def create_messages(self, is_requested: Callable[[str], bool]) -> Iterator[OutputMessage]:
        for topic, (_, serialize) in CONTACT_OUTPUTS.items():
            if is_requested(topic):
                yield OutputMessage(topic, serialize(self.header, self.contacts))


@dataclass
class CameraQueue:
    """One camera's frames that wait for TF, each with its deadline, and what became of the earlier ones."""

    frames: deque[tuple[ProcessedFrame, float]] = field(default_factory=deque)
    first_deadline_sec: float | None = None
    refiner: AttitudeRefiner | None = None
    pose: CameraPose | None = None  # `None` if the last frame failed
    failure_count: int = 0
    last_error: str = ""


class ContactProcessor:
    """Not thread-safe. `now_sec` is any steady clock; `id_prefix` tells this run's ids from another's."""

    def __init__(self, id_prefix: str = "") -> None:
        self.transforms = TransformBuffer()
        self.queues: dict[CameraProcessor, CameraQueue] = defaultdict(CameraQueue)
        self._tracker = ContactTracker(f"{id_prefix}{number}" for number in itertools.count(1))
        self._fixed_frame, self._own_velocity = "", OwnVelocity()

    def add_transforms(self, data: bytes, is_static: bool) -> None:
        """Add a serialised `TFMessage`. Raise `FrameError` if it is not one."""
        for each in cdr.deserialize_message(data, cdr.TRANSFORMS).transforms:
            t, q = each.transform.translation, each.transform.rotation
            values, stamp_ns = (t.x, t.y, t.z, q.x, q.y, q.z, q.w), cdr.get_stamp_ns(each.header)
            self.transforms.add_transform(each.header.frame_id, each.child_frame_id, stamp_ns, values, is_static)

    def add_frame(self, camera: CameraProcessor, frame: ProcessedFrame, now_sec: float) -> None:
        settings = camera.pipeline.settings
        if settings.target_frame and frame.result.searched:
            queue, deadline_sec = self.queues[camera], now_sec + settings.transform_timeout_sec
            queue.frames.append((frame, deadline_sec))
            queue.first_deadline_sec = queue.first_deadline_sec or deadline_sec

    def resolve_frames(self, now_sec: float = math.inf) -> Iterator[StampedContacts]:
        """Yield the contacts at each queued frame whose transforms are known, oldest first. Drop the overdue ones."""
        waiting = [camera for camera, queue in self.queues.items() if queue.frames]
        while waiting:
            camera = min(waiting, key=lambda each: self.queues[each].frames[0][1])
            queue = self.queues[camera]
            frame, deadline_sec = queue.frames[0]
            # At the start, CameraInfo and each link of TF may arrive after the first image.
            is_overdue, is_starting = now_sec >= deadline_sec, now_sec < (queue.first_deadline_sec or 0)
            try:
                model, pose = self._locate_camera(camera, frame, TRANSFORM_TOLERANCE_NS * is_overdue)
                must_wait, error = is_starting and not pose.has_odometry, ""
            except InputError as cause:
                must_wait, error = is_starting or isinstance(cause, LateTransformError), str(cause)
            if must_wait and not is_overdue:
                waiting.remove(camera)
                continue
            queue.frames.popleft()
            queue.pose, queue.last_error, queue.failure_count = (
                None,
                error or queue.last_error,
                queue.failure_count + bool(error),
            )
            if not queue.frames:
                waiting.remove(camera)
            if not error:
                stamped = self._update_contacts(camera, frame, model, pose)
                # An empty list from a blind camera would read as a clear sea.
                if stamped.contacts.ids or not frame.result.blind:
                    yield stamped

    def _locate_camera(
        self, camera: CameraProcessor, frame: ProcessedFrame, tolerance_ns: int
    ) -> tuple[CameraModel, CameraPose]:
        model = camera.get_camera_model(get_size(frame.bgr))
        if model is None:
            raise ConfigurationError(camera.camera_info_error or "no calibrated CameraInfo")
        camera_frame, stamp_ns = frame.header.frame_id.lstrip("/"), cdr.get_stamp_ns(frame.header)
        return model, locate_camera(self.transforms, camera_frame, stamp_ns, camera.pipeline.settings, tolerance_ns)

    def _update_contacts(
        self, camera: CameraProcessor, frame: ProcessedFrame, model: CameraModel, pose: CameraPose
    ) -> StampedContacts:
        queue, settings, result = self.queues[camera], camera.pipeline.settings, frame.result
        stamp_sec = frame.stamp_sec or 0.0
        if pose.fixed_frame != self._fixed_frame:
            self._tracker.reset()
            self._fixed_frame, self._own_velocity = pose.fixed_frame, OwnVelocity()
        if queue.refiner is None or queue.refiner.model is not model:
            queue.refiner = AttitudeRefiner(model)
        detections = [] if result.blind in STALE_REASONS else result.detections
        boxes = np.reshape([detection.box for detection in detections], (-1, 4))
        queue.pose = pose = queue.refiner.refine_pose(pose, None if result.blind else frame.bgr, boxes, stamp_sec)
        sightings = measure_sightings(detections, boxes, model, pose)
        self._tracker.update_contacts(camera.name, stamp_sec, sightings, settings.contact_timeout_sec)
        own_velocity = self._own_velocity.update_velocity(stamp_sec, pose.vessel_position)
        header = cdr.make_header(cdr.get_stamp_ns(frame.header), settings.target_frame)
        return StampedContacts(header, estimate_contacts(self._tracker, pose, stamp_sec, own_velocity))
