"""`usv-derain doctor`: checks of the machine and a camera topic. Each warning or failure includes a fix."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from usv_derain.core.errors import InputError
from usv_derain.core.settings import Settings
from usv_derain.ros import dds

LIBRARIES = ("numpy", "cv2", "torch", "torchvision", "ultralytics", "lap", "onnx", "openvino", "rosbags", "av")
ROS_MODULES = ("rclpy", "sensor_msgs", "vision_msgs", "diagnostic_msgs")
SHARED_MEMORY_PATH = Path("/dev/shm")
SEGMENT_BYTES = 32 << 20
MIN_RATE_HZ = 1


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warn", "FAIL"]
    text: str
    fix: str = ""


def check_python() -> Iterator[Finding]:
    yield Finding("ok", f"Python {sys.version.split()[0]} at {sys.executable}")
    versions = []
    for name in LIBRARIES:
        try:
            versions.append(f"{name} {getattr(import_module(name), '__version__', '')}".partition("-")[0].strip())
        except Exception as error:
            yield Finding(
                "FAIL",
                f"{name} does not import: {error}",
                f"{sys.executable} -m pip install <the usv_derain source directory>",
            )
    yield Finding("ok", ", ".join(versions))
    opencv_packages = sorted(
        {each.name for each in metadata.distributions() if re.match(r"opencv.*python", each.name or "")}
    )
    if len(opencv_packages) > 1:
        yield Finding(
            "warn",
            f"{' and '.join(opencv_packages)} overwrite each other's cv2",
            "uninstall both, and install one again",
        )


def check_cuda() -> Iterator[Finding]:
    import cv2
    import torch

    from usv_derain.inference.backends.selection import is_jetson

    if torch.cuda.is_available():
        yield Finding("ok", f"CUDA {torch.version.cuda} on {torch.cuda.get_device_name()}")
    elif is_jetson():
        fix = "pip has probably replaced NVIDIA's torch; install as docs/deployment.md says"
        yield Finding("FAIL", f"this is a Jetson, but torch {torch.__version__} has no CUDA device", fix)
    elif Path("/proc/driver/nvidia").exists():
        fix = "install a torch built for the CUDA version that nvidia-smi shows, and check CUDA_VISIBLE_DEVICES"
        yield Finding("warn", f"an NVIDIA driver is loaded, but torch {torch.__version__} finds no device", fix)
    else:
        yield Finding("ok", "no CUDA device, so the networks run on the CPU")
    if is_jetson() and not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
        fix = "if other programs here need GStreamer capture, pip uninstall opencv-python to get JetPack's back"
        yield Finding("warn", "pip's OpenCV shadows JetPack's", fix)


def check_models(settings: Settings) -> Iterator[Finding]:
    from usv_derain.networks.weights_file import list_shipped_models, read_weights
    from usv_derain.pipeline.pipeline import Pipeline
    from usv_derain.synthetic.seascape import SyntheticRecording

    for name in list_shipped_models():
        try:
            read_weights(name)
        except InputError as error:
            yield Finding("FAIL", str(error), "install the package again")
    pipeline, frame = Pipeline(settings), next(SyntheticRecording(1, (360, 640)).read_frames())
    assert frame.bgr is not None
    result = pipeline(frame.bgr)
    for stage, reason in result.failures.items():
        yield Finding("FAIL", f"{stage} failed: {reason}", "try --full-precision, or --backend torch")
    if not result.failures:
        yield Finding("ok", f"the weights load and run with {pipeline.models.backend.description}")


def check_ros() -> Iterator[Finding]:
    missing = [name for name in ROS_MODULES if not find_spec(name)]
    if "rclpy" in missing:
        fix = "for the nodes, source /opt/ros/<distro>/setup.bash, with a venv made from the system's Python"
        yield Finding("warn", "no ROS 2: the commands work, and the nodes do not", fix)
        return
    for name in missing:
        yield Finding("FAIL", f"no {name}", f"sudo apt install ros-$ROS_DISTRO-{name.replace('_', '-')}")
    middleware = import_module("rclpy.utilities").get_rmw_implementation_identifier()
    yield Finding(
        "ok", f"ROS 2 {os.environ.get('ROS_DISTRO', '')} with {middleware}, domain {os.environ.get('ROS_DOMAIN_ID', 0)}"
    )
    if "fastrtps" not in middleware:
        yield Finding(
            "warn", "the large-frame profile is for Fast DDS only", "raise this middleware's receive buffer to 4 MB"
        )
    elif user_configuration := dds.find_user_configuration():
        yield Finding(
            "warn",
            f"{user_configuration} overrides the package's profile",
            f"copy the transports from {dds.PROFILE_PATH}",
        )
    else:
        yield Finding("ok", f"the nodes use the Fast DDS profile {dds.PROFILE_PATH}")
    if (limit := dds.get_receive_buffer_limit()) < dds.MIN_RECEIVE_BUFFER_BYTES:
        fix = f"sudo sysctl -w net.core.rmem_max={dds.MIN_RECEIVE_BUFFER_BYTES}"
        yield Finding("warn", f"net.core.rmem_max is {limit}, so large frames over UDP are lost", fix)
    if (free_bytes := shutil.disk_usage(SHARED_MEMORY_PATH).free) < 2 * SEGMENT_BYTES:
        yield Finding(
            "warn",
            f"{SHARED_MEMORY_PATH} has {free_bytes >> 20} MB free, and each node takes 32",
            "in Docker, pass --ipc=host",
        )
    if leaked := find_leaked_segments():
        megabytes = sum(path.stat().st_size for path in leaked) >> 20
        yield Finding(
            "warn",
            f"killed nodes left {len(leaked)} segments ({megabytes} MB) in {SHARED_MEMORY_PATH}",
            "fastdds shm clean",
        )


def find_leaked_segments() -> list[Path]:
    """Return the segments whose `_el` file is not locked, which means that their owner has exited."""
    locked_inodes = {line.split()[-3].rpartition(":")[2] for line in Path("/proc/locks").read_text().splitlines()}
    leaked = []
    for lock in SHARED_MEMORY_PATH.glob("fast*_el"):
        segment = lock.with_name(lock.name.removesuffix("_el"))
        with suppress(OSError):
            if "port" not in lock.name and str(lock.stat().st_ino) not in locked_inodes and segment.exists():
                leaked.append(segment)
    return leaked


def check_topic(topic: str, duration_sec: float) -> Iterator[Finding]:
    if not find_spec("rclpy"):
        yield Finding("FAIL", f"cannot subscribe to {topic} without ROS 2", "source /opt/ros/<distro>/setup.bash")
        return
    from usv_derain.messages import cdr
    from usv_derain.messages.encodings import decode_message
    from usv_derain.ros.probe import probe_topic

    stats = probe_topic(topic, duration_sec)
    if stats.msgtype:
        yield Finding("ok", f"{topic} is {stats.msgtype}, QoS {'reliable' if stats.is_reliable else 'best effort'}")
    if stats.last_message is None:
        cause, _, fix = stats.no_frames_diagnosis.partition("; ")
        yield Finding("FAIL", cause, fix or "start the camera, or name its image topic")
        return
    is_slow = stats.rate_hz < MIN_RATE_HZ
    fix = f"if the camera is faster, start it with {dds.get_profile_variable()}={dds.PROFILE_PATH}"
    yield Finding("warn" if is_slow else "ok", f"frames arrive at {stats.rate_hz:.1f} Hz", fix * is_slow)
    try:
        message = cdr.deserialize_message(stats.last_message, stats.msgtype)
        height, width, _ = decode_message(message).shape
    except InputError as error:
        yield Finding(
            "FAIL", f"its frames cannot be used: {error}", "name the colour camera's topic, or change its encoding"
        )
        return
    yield Finding("ok", f"{width}x{height}, encoding {getattr(message, 'encoding', None) or message.format}")
    if not cdr.get_stamp_ns(message.header):
        yield Finding(
            "warn", "its stamps are zero, so the detections' stamps will be zero", "have the driver stamp its frames"
        )


def run_checks(settings: Settings, topic: str | None, duration_sec: float) -> Iterator[Finding]:
    checks: list[Callable[[], Iterator[Finding]]] = [
        check_python,
        check_cuda,
        lambda: check_models(settings),
        check_ros,
    ]
    for check in checks + ([lambda: check_topic(topic, duration_sec)] if topic else []):
        try:
            yield from check()
        except InputError as error:
            yield Finding("FAIL", str(error), "correct that setting or file")
        except Exception as error:
            yield Finding("FAIL", f"{type(error).__name__}: {error}", f"install the package again for {sys.executable}")
