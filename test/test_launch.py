"""The real `ros2 launch`, on the installed package."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from ros_harness import STARTUP_TIMEOUT_SEC, harness, wait_until  # noqa: F401
from scenes import render_clear, save_image

from usv_derain.core.node_configuration import SETTING_FIELDS, NodeConfiguration
from usv_derain.networks.weights_file import WEIGHTS_DIRECTORY

if not shutil.which("ros2"):
    pytest.skip("no ros2 command: launch has no wheel, so these tests need a ROS installation", allow_module_level=True)

PARENT_TEMPLATE = """
from launch import LaunchDescription
from launch.actions import *
from launch.substitutions import *
from launch_ros.actions import *
from launch_ros.substitutions import FindPackageShare

def include(**arguments):
    path = PathJoinSubstitution([FindPackageShare("usv_derain"), "launch", "perception.launch.py"])
    return IncludeLaunchDescription(path, launch_arguments=arguments.items())

def generate_launch_description():
    sibling = ExecuteProcess(cmd=["sleep", "600"])
    return LaunchDescription([sibling, *[{declarations}], GroupAction([PushRosNamespace({namespace!r}), {actions}])])
"""


def start_launch(harness, *arguments):
    command = "ros2", "launch", "usv_derain", "perception.launch.py"
    return harness.spawn_process(*command, f"namespace:={harness.namespace}", *arguments)


def start_parent(harness, path, actions, *arguments, declarations=""):
    path.write_text(PARENT_TEMPLATE.format(namespace=harness.namespace, declarations=declarations, actions=actions))
    return harness.spawn_process("ros2", "launch", path, *arguments)


def wait_until_ready(process, node_count=1):
    wait_until(lambda: process.read_log().count("ready for") == node_count, STARTUP_TIMEOUT_SEC)


@pytest.mark.parametrize("split", ["false", "true"])
def test_demo_recording_gives_detections_for_each_camera(harness, split):
    start_launch(harness, "play:=demo", "image:=port/image_raw,bow/image_raw", f"split:={split}")
    for name in ("port", "bow"):
        detection_log = harness.subscribe_topic(f"{name}/detections")
        assert len(detection_log.wait_for_messages(3, STARTUP_TIMEOUT_SEC).detections) >= 3


@pytest.mark.parametrize("split", ["false", "true"])
def test_params_file_applies_and_arguments_override_it(harness, tmp_path, split):
    path = tmp_path / "params.yaml"
    path.write_text("/**/perception_node:\n  ros__parameters: {confidence: 1, image: wrong, classes: []}\n")
    start_launch(harness, f"params_file:={path}", "image:=right", f"split:={split}")
    harness.start_camera("right")
    assert not harness.subscribe_topic().wait_for_messages(3, STARTUP_TIMEOUT_SEC).detections


def test_every_setting_is_an_argument_and_a_dump_restores_them(harness, run_cli, tmp_path):
    mask = save_image(tmp_path / "mask.png", render_clear() | 255)
    arguments = {
        "stages": "dehaze,detect",
        "derain_model": "streak-base",
        "dehaze_model": f"{WEIGHTS_DIRECTORY}/veil.safetensors",
        "detector_model": f"{WEIGHTS_DIRECTORY}/ship-n.safetensors",
        "view_model": f"{WEIGHTS_DIRECTORY}/view-gauge.safetensors",
        "gate_model": f"{WEIGHTS_DIRECTORY}/haze-gauge.safetensors",
        "classes": "ship",
        "device": "cpu",
        "backend": "torch",
        "full_precision": "true",
        "gate": "false",
        "rain_threshold": "0.6",
        "haze_threshold": "0.7",
        "derain_strength": "0.8",
        "dehaze_strength": "0.9",
        "mask": str(mask),
        "detect_on": "both",
        "keep_exposure": "0.5",
        "detector_size": "320",
        "confidence": "0.4",
        "tiles": "true",
        "track": "false",
        "image": "a/image_raw,b/image_raw",
        "cameras": "port,bow",
        "class_confidence": "ship=0.3",
        "silence_sec": "3",
        "latency_warn_ms": "500",
        "target_frame": "map",
        "fixed_frame": "world",
        "waterline_height_m": "-0.5",
        "contact_timeout_sec": "5",
        "transform_timeout_sec": "0.2",
        "attitude_sigma_deg": "1",
        "camera_height_m": "2",
        "camera_yaw_deg": "-90",
        "lifecycle": "true",
        "lens_warn_share": "0.5",
        "drop_warn_share": "0.5",
    }
    defaults = NodeConfiguration({}).get_effective_values()
    expected = NodeConfiguration(arguments | {"bow.confidence": "0.1"}).get_effective_values()
    assert all(expected[name] != defaults[name] for name in SETTING_FIELDS)

    def assert_parameters_match():
        parameters = harness.get_parameters("lookout")
        assert {
            name: tuple(value) if isinstance(value := parameters[name], list) else value for name in expected
        } == expected

    def start_managed_node(*texts):
        process = start_launch(harness, *texts, "node_name:=lookout")
        wait_until(lambda: "waiting for the configure transition" in process.read_log(), STARTUP_TIMEOUT_SEC)
        for transition_id in (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE):
            transition = Transition(id=transition_id)
            harness.call_service(ChangeState, "lookout/change_state", STARTUP_TIMEOUT_SEC, transition=transition)
        wait_until_ready(process)
        return process

    process = start_managed_node(*(f"{name}:={value}" for name, value in arguments.items()), "bow.confidence:=0.1")
    assert_parameters_match()
    command = ["ros2", "param", "dump", "--no-daemon", "--spin-time", "3", f"{harness.namespace}/lookout"]
    (tmp_path / "dump.yaml").write_bytes(subprocess.check_output(command))
    os.killpg(process.pid, signal.SIGINT)
    process.wait(30)

    start_managed_node(f"params_file:={tmp_path}/dump.yaml")
    assert_parameters_match()
    assert "1 dehazed" in run_cli(
        "process",
        save_image(tmp_path / "in.png", render_clear()),
        tmp_path / "out.png",
        "--params-file",
        tmp_path / "dump.yaml",
    )


def test_killed_node_is_respawned_with_its_parents_scope(harness, tmp_path):
    actions = "SetParameter('confidence', 0.4), SetRemap('detections', 'ships'), include()"
    process, detection_log = (
        start_parent(harness, tmp_path / "parent.launch.py", actions),
        harness.subscribe_topic("ships"),
    )
    harness.start_camera()
    detection_log.wait_for_messages(timeout_sec=STARTUP_TIMEOUT_SEC)
    assert harness.set_parameter("rain_threshold", 0.9).successful
    os.kill(
        int(re.findall(r"perception_node.*process started with pid \[(\d+)\]", process.read_log())[0]), signal.SIGKILL
    )
    wait_until_ready(process, 2)
    assert int(detection_log.wait_for_messages(3).detections[0].id) > 3
    assert harness.get_parameters().items() >= {"confidence": 0.4, "rain_threshold": 0.9}.items()


def test_respawn_and_log_level_arguments(harness):
    process = start_launch(harness, "respawn:=false", "log_level:=warn", "silence_sec:=0.1")
    wait_until(lambda: "no publisher on" in process.read_log(), STARTUP_TIMEOUT_SEC)
    assert "ready for" not in process.read_log()
    os.kill(int(re.findall(r"process started with pid \[(\d+)\]", process.read_log())[0]), signal.SIGKILL)
    assert process.wait(30) != 0


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("derain_model:=missing.safetensors", "missing.safetensors"),
        ("confidense:=0.4", "did you mean confidence"),
        ("split:=maybe", "split: invalid value 'maybe'"),
    ],
)
def test_invalid_argument_ends_a_top_level_launch(harness, argument, cause):
    process = start_launch(harness, argument)
    assert process.wait(STARTUP_TIMEOUT_SEC) != 0
    assert cause in process.read_log()


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ("include(device='/dev/ttyUSB0')", "exited with 2"),
        ("include(params_file='/no/such.yaml')", "exited with 2"),
        ("include(namespace='my boat')", "namespace: invalid value"),
        ("TimerAction(period=0.1, actions=[include(confidence='7')])", "exited with 2"),
    ],
)
def test_failing_include_does_not_end_its_parent(harness, tmp_path, actions, cause):
    process = start_parent(harness, tmp_path / "parent.launch.py", actions)
    wait_until(lambda: cause in process.read_log(), STARTUP_TIMEOUT_SEC)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(3)


def test_parents_own_arguments_and_parameters_do_not_break_the_node(harness, tmp_path):
    stack_file = tmp_path / "stack.yaml"
    stack_file.write_text(
        "/**:\n  ros__parameters: {robot_base_frame: base, camera: zed, device: /dev/ttyS0, tiles: true}\n"
    )
    own_arguments = {"device": "/dev/ttyUSB0", "params_file": str(tmp_path / "nav2.yaml"), "confidence": "0.99"}
    declarations = ", ".join(
        f"DeclareLaunchArgument({name!r}, default_value={value!r})" for name, value in own_arguments.items()
    )
    actions = (
        f"SetParametersFromFile({str(stack_file)!r}), include(image='cam/image_raw'), "
        "DeclareLaunchArgument('play', default_value='kept'), LogInfo(msg=['play is ', LaunchConfiguration('play')])"
    )
    command_line = "device:=/dev/ttyUSB1", "detector_size:=480", "use_sim_time:=True"
    process = start_parent(harness, tmp_path / "parent.launch.py", actions, *command_line, declarations=declarations)
    harness.start_camera("cam/image_raw")
    assert harness.subscribe_topic().wait_for_messages(2, STARTUP_TIMEOUT_SEC).detections
    expected = {"device": "auto", "confidence": 0.25, "tiles": True, "detector_size": 480, "use_sim_time": True}
    assert expected.items() <= harness.get_parameters().items()
    assert "play is kept" in process.read_log()
