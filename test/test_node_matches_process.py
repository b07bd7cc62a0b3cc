"""A processed bag holds the messages that a node publishes for the same input."""

import sys

from ros_harness import STARTUP_TIMEOUT_SEC, harness, make_raw_image, wait_until  # noqa: F401
from scenes import RAIN_AND_HAZE, START_NS, render_clear

# isort: split
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo, Image

from usv_derain.camera_processor import OUTPUT_TYPES
from usv_derain.messages import cdr
from usv_derain.recordings.bag import open_bag
from usv_derain.recordings.bag_writer import open_bag_writer
from usv_derain.ros.subscription import import_message_class
from usv_derain.tools.bag_output import BAG_OUTPUTS


def test_node_and_process_give_the_same_messages(harness, tmp_path):
    matrix = [500.0, 0.0, 320.0, 0.0, 500.0, 180.0, 0.0, 0.0, 1.0]
    info = CameraInfo(width=640, height=360, k=matrix, distortion_model="plumb_bob", d=[-0.2, 0.05, 0.0, 0.0, 0.0])
    frames = [RAIN_AND_HAZE(render_clear(index / 10), index / 10) for index in range(5)] + [render_clear() * 0]
    images = [make_raw_image(frame, "rgb8") for frame in frames]
    with open_bag_writer(tmp_path / "input") as bag:
        bag.write_message("/cam/camera_info", cdr.CAMERA_INFO, START_NS, serialize_message(info))
        for index, image in enumerate(images, 1):
            image.header.frame_id, image.header.stamp.sec, image.header.stamp.nanosec = "optical", 100, index * 10**8
            bag.write_message("/cam/image_raw", cdr.IMAGE, START_NS + index, serialize_message(image))
    # The torch backend does not compile, so the node never uses a fallback graph with different rounding.
    # `process` gets a new interpreter like the node, because rounding also depends on torch's thread count.
    arguments = "process", tmp_path / "input", tmp_path / "output", "--backend", "torch", "--device", "cpu"
    assert harness.spawn_process(sys.executable, "-m", "usv_derain", *arguments).wait(STARTUP_TIMEOUT_SEC) == 0
    message_classes = {topic: import_message_class(OUTPUT_TYPES[topic]) for topic in BAG_OUTPUTS}
    with open_bag(tmp_path / "output") as bag:
        expected = {
            topic: [deserialize_message(data, message_class) for _, _, data in bag.read_messages(f"/{topic}")]
            for topic, message_class in message_classes.items()
        }

    logs = {topic: harness.subscribe_topic(topic, message_class) for topic, message_class in message_classes.items()}
    info_publisher = harness.node.create_publisher(CameraInfo, "cam/camera_info", 1)
    image_publisher = harness.node.create_publisher(Image, "cam/image_raw", 1)
    harness.start_node(image="cam/image_raw", backend="torch", device="cpu")
    wait_until(lambda: info_publisher.publish(info) or logs["restored/camera_info"])
    wait_until(image_publisher.get_subscription_count)
    for count, image in enumerate(images, 1):
        image_publisher.publish(image)
        wait_until(lambda count=count: len(logs["restored/image"]) == count, STARTUP_TIMEOUT_SEC)
    wait_until(lambda: len(logs["detections"]) + 1 == len(logs["visibility"]) == len(images))

    del logs["restored/camera_info"][1:]  # repeated above until it arrived
    for topic in BAG_OUTPUTS:
        assert list(logs[topic]) == expected[topic], topic
    detection = expected["detections"][-1].detections[0]
    assert detection.id and detection.results[0].pose.pose.position.z > 0.7
    assert [message.status[0].message for message in expected["visibility"]] == ["ok"] * 5 + ["dark"]
