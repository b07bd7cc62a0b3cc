"""The benchmark's baseline node. Without the `settings` parameter it replies with no detections, to time DDS alone."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from usv_derain.core.settings import Settings
from usv_derain.messages import cdr, topics
from usv_derain.messages.encodings import decode_message
from usv_derain.ros.runner import run_node


@contextmanager
def activate_baseline(node: Node, *_: object) -> Iterator[None]:
    image_topics, camera_names, settings_json = (
        node.declare_parameter(name, "").value for name in ("image", "cameras", "settings")
    )
    on_image: Any = _publish_empty_detections
    if settings_json:
        from usv_derain.inference.backends.selection import resolve_device
        from usv_derain.performance.baseline import BaselinePipeline

        settings = Settings(**json.loads(settings_json))
        on_image = partial(_publish_detections, BaselinePipeline(settings, resolve_device(settings.device)))
    for topic, name in zip(image_topics.split(","), camera_names.split(","), strict=True):
        publisher = node.create_publisher(Detection2DArray, topics.join_topic(name, topics.DETECTIONS), 10)
        node.create_subscription(Image, topic, partial(on_image, publisher), 1, raw=not settings_json)
    yield


def _publish_detections(pipeline: Any, publisher: Any, image: Image) -> None:
    array = Detection2DArray(header=image.header)
    for detection in pipeline(decode_message(image)).detections:
        (x1, y1, x2, y2), result = detection.box, ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = detection.label, detection.score
        message = Detection2D(header=image.header, results=[result])
        message.bbox.center.position.x, message.bbox.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
        message.bbox.size_x, message.bbox.size_y = x2 - x1, y2 - y1
        array.detections.append(message)
    publisher.publish(array)


def _publish_empty_detections(publisher: Any, data: bytes) -> None:
    publisher.publish(cdr.serialize_detections(cdr.deserialize_message(data, cdr.IMAGE).header, []))


if __name__ == "__main__":
    raise SystemExit(run_node("baseline_node", "__main__:activate_baseline"))
