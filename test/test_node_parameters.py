"""Parameters and remappings on real nodes, including what the launch file forwards to them."""

import ast
import json
import sys
from pathlib import Path

import pytest
from ros_harness import STARTUP_TIMEOUT_SEC, harness  # noqa: F401

# isort: split
from diagnostic_msgs.msg import DiagnosticArray

TWO_CAMERAS = "port/image_raw,bow/image_raw"


def format_launch_arguments(**values):
    return "--launch-arguments", json.dumps({"pipeline_name": "perception_node", **values})


def test_launch_file_imports_only_ros_and_the_standard_library():
    nodes = list(ast.walk(ast.parse((Path(__file__).parents[1] / "launch/perception.launch.py").read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"launch", "launch_ros"}


def test_camera_parameters_hold_effective_values_and_follow_the_node(harness):
    harness.start_node("-p", "bow.confidence:=0.7", image=TWO_CAMERAS, backend="torch", robot_base_frame="base_link")

    def get_confidences():
        parameters = harness.get_parameters()
        assert None not in parameters.values()
        return [parameters[name] for name in ("confidence", "port.confidence", "bow.confidence")]

    assert get_confidences() == [0.25, 0.25, 0.7]
    for value in (0.7, 0.4):
        assert harness.set_parameter("confidence", value).successful
        assert get_confidences() == [value, value, 0.7]
    assert (
        harness.set_parameter("port.confidence", 0.1).successful and harness.set_parameter("confidence", 0.5).successful
    )
    assert not harness.set_parameter("bow.confidence", 7).successful
    assert not harness.set_parameter("bow.confidence", None).successful
    assert get_confidences() == [0.5, 0.1, 0.7]


def test_remapping_of_a_bare_output_name_applies_to_every_camera(harness):
    remappings = "-r", "detections:=planner/ships", "-r", "restored/image:=clean", "-r", "bow/visibility:=bow_status"
    node = harness.start_node(*remappings, image=TWO_CAMERAS, stages="detect")
    detection_log = harness.subscribe_topic("planner/ships")
    for name in ("port", "bow"):
        harness.start_camera(f"{name}/image_raw", rate_hz=4)
    detection_log.wait_for_messages(16)
    track_ids = {detection.id for message in detection_log for detection in message.detections}
    assert len(track_ids - {""}) >= 6, "each camera has three ships"
    for topic in ("planner/ships", "port/visibility", "bow_status", "bow/restored/image"):
        assert f"{harness.namespace}/{topic}" in node.read_log()
    assert "remap bow/restored/image" in node.read_log()


def test_split_nodes_and_the_player_share_the_pipelines_file(harness, tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text(
        f"/**/perception_node:\n  ros__parameters: {{image: '{TWO_CAMERAS}', confidence: 0.9, use_sim_time: true}}\n"
        "/**/detect_node:\n  ros__parameters: {detector_size: 480}\n"
    )
    arguments = format_launch_arguments(split=True, params_file=str(path), settings={"confidence": "0.3"})
    for node in ("player_node", "restore_node", "detect_node"):
        harness.start_node(node=node, arguments=arguments, wait=False)
    assert harness.subscribe_topic("bow/detections").wait_for_messages(2, STARTUP_TIMEOUT_SEC).detections
    harness.subscribe_topic("port/detections/visibility", DiagnosticArray).wait_for_messages()
    restore, detect = map(harness.get_parameters, ("restore_node", "detect_node"))
    assert (restore["stages"], restore["detector_size"], restore["use_sim_time"]) == (
        ["derain", "dehaze"],
        "auto",
        True,
    )
    assert (detect["stages"], detect["detector_size"], detect["confidence"]) == (["detect"], 480, 0.3)


@pytest.mark.parametrize("node", ["perception_node", "player_node"])
def test_missing_library_is_a_configuration_error_that_names_the_interpreter(harness, node):
    script = f"import sys; sys.modules['pydantic'] = None; from usv_derain.ros.{node} import main; sys.exit(main())"
    process = harness.spawn_process(sys.executable, "-c", script)
    assert process.wait(60) == 2 and f"{sys.executable} cannot import pydantic" in process.read_log()
