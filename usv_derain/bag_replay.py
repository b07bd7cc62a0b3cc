"""Run a recording through the processors as a node would, for `process` and `evaluate`."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from usv_derain.camera_processor import CameraProcessor, OutputMessage, ProcessedFrame
from usv_derain.contact_processor import ContactProcessor, StampedContacts
from usv_derain.core.errors import FrameError
from usv_derain.core.frame_range import FrameRange
from usv_derain.messages import topics
from usv_derain.recordings.bag import Bag
from usv_derain.recordings.bag_camera import read_frame
from usv_derain.recordings.bag_range import select_messages
from usv_derain.recordings.camera_context import get_transform_topic, is_camera_info
from usv_derain.recordings.prefetch import prefetch
from usv_derain.recordings.recording import Frame
from usv_derain.recordings.ros1_conversion import convert_to_cdr

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReplayStep:
    """One input and what follows from it."""

    message: Any = None  # of a bag: its connection, time and data
    camera: CameraProcessor | None = None  # set with `frame`
    frame: Frame | None = None
    processed: ProcessedFrame | None = None  # `None` if the frame is unreadable
    camera_infos: list[tuple[CameraProcessor, OutputMessage]] = field(default_factory=list)
    contacts: list[StampedContacts] = field(default_factory=list)


def process_frames(steps: Iterable[ReplayStep], fields: Sequence[str]) -> Iterator[ReplayStep]:
    """Run the pipeline on each step's frame. Reading, inference and the caller each have a thread.

    `fields` names the deferred values of `Result` that the caller reads, which are computed on the inference thread.
    """
    process_frame = partial(_process_frame, fields=fields)
    with closing(prefetch(steps)) as inputs, closing(prefetch(map(process_frame, inputs))) as outputs:
        yield from outputs


def replay_bag(
    bag: Bag,
    cameras: Mapping[str, CameraProcessor],
    contacts: ContactProcessor,
    frame_range: FrameRange,
    fields: Sequence[str],
) -> Iterator[ReplayStep]:
    """Yield a step per message of `bag`, then one with the contacts that still waited for TF. `cameras` is by topic."""
    time_ns = 0
    for step in process_frames(read_steps(bag, cameras, frame_range, include_other_topics=True), fields):
        connection, time_ns, data = step.message
        if step.camera and step.processed:
            contacts.add_frame(step.camera, step.processed, time_ns / 1e9)
        try:
            for topic, camera in cameras.items():
                if is_camera_info(connection, topic):
                    step.camera_infos.append((camera, camera.process_camera_info(convert_to_cdr(connection, data))))
            for transform_topic in {get_transform_topic(connection, topic) for topic in cameras} - {None}:
                contacts.add_transforms(convert_to_cdr(connection, data), transform_topic == topics.TF_STATIC)
        except FrameError as error:
            log.warning("ignored a message on %s: %s", connection.topic, error)
        step.contacts.extend(contacts.resolve_frames(time_ns / 1e9))
        yield step
    yield ReplayStep((None, time_ns, b""), contacts=list(contacts.resolve_frames()))


def read_steps(
    bag: Bag, cameras: Mapping[str, CameraProcessor], frame_range: FrameRange, include_other_topics: bool
) -> Iterator[ReplayStep]:
    for message, index in select_messages(bag, frame_range, cameras, include_other_topics):
        if index is None:
            yield ReplayStep(message)
        else:
            yield ReplayStep(message, cameras[message[0].topic], read_frame(bag, index, *message))


def _process_frame(step: ReplayStep, fields: Sequence[str]) -> ReplayStep:
    if step.camera is None or step.frame is None or step.frame.bgr is None:
        return step
    processed = step.camera.process_image(step.frame.header, step.frame.bgr, step.frame.stamp_sec)
    for name in fields:
        getattr(processed.result, name)
    return replace(step, processed=processed)
