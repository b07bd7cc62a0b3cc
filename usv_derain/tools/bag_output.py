"""The bag that `process` writes: every input message, and the messages that a node would publish."""

from collections.abc import Iterable, Iterator

from usv_derain.bag_replay import ReplayStep
from usv_derain.camera_processor import OUTPUT_TYPES, CameraProcessor, OutputMessage
from usv_derain.contact_processor import CONTACT_OUTPUTS
from usv_derain.core.errors import ConfigurationError
from usv_derain.messages import topics
from usv_derain.recordings.bag import Bag
from usv_derain.recordings.bag_writer import BagWriter

# A camera's other outputs are JPEG encodings of the restored image.
BAG_OUTPUTS = (topics.DETECTIONS, topics.VISIBILITY, topics.RESTORED, topics.RESTORED_INFO)
MESSAGE_TYPES = OUTPUT_TYPES | {topic: msgtype for topic, (msgtype, _) in CONTACT_OUTPUTS.items()}


class BagOutput:
    def __init__(self, bag: Bag, writer: BagWriter, namespace: str, cameras: Iterable[CameraProcessor]) -> None:
        self._bag, self._writer, self._namespace = bag, writer, namespace.strip("/")
        self._input_topics = {connection.topic for connection in bag.connections}
        for camera in cameras:
            for output in BAG_OUTPUTS:
                self._get_topic(camera.name, output)  # a conflict is reported before the first frame
        for connection in bag.connections:
            writer.declare_topic(connection)

    def write_step(self, step: ReplayStep) -> None:
        connection, time_ns, data = step.message
        if connection:
            self._writer.copy_message(connection, time_ns, data)
        for camera_name, message in _create_messages(step):
            topic = self._get_topic(camera_name, message.topic)
            self._writer.write_message(topic, MESSAGE_TYPES[message.topic], time_ns, message.data)

    def _get_topic(self, camera_name: str, output: str) -> str:
        topic = "/" + topics.join_topic(self._namespace, topics.join_topic(camera_name, output))
        if topic in self._input_topics:
            raise ConfigurationError(f"{self._bag.path} already has {topic}; pass another --namespace")
        return topic


def _create_messages(step: ReplayStep) -> Iterator[tuple[str, OutputMessage]]:
    """Yield each message with the name of its camera, which is empty for contacts."""
    camera, frame, is_requested = step.camera, step.frame, BAG_OUTPUTS.__contains__
    yield from ((each.name, message) for each, message in step.camera_infos)
    if camera and step.processed:
        yield from ((camera.name, message) for message in camera.create_reports(step.processed, is_requested))
        yield from ((camera.name, message) for message in camera.create_images(step.processed, is_requested))
    elif camera and frame and frame.header:
        yield camera.name, camera.create_failure_message(frame.header, f"bad frame: {frame.error}")
    for stamped in step.contacts:
        yield from (("", message) for message in stamped.create_messages(CONTACT_OUTPUTS.__contains__))
