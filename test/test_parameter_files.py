"""ROS parameter files through `--params-file`, and the resolver against rclpy's."""

import argparse
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import render_clear, save_image, write_camera_bag

from usv_derain import ConfigurationError, Settings
from usv_derain.cli.flags import add_setting_flags, load_settings
from usv_derain.ros.arguments import load_configuration

RELEASED = Path(__file__).parent / "data/b6163e9"
TWO_CAMERAS = {"image": ["/port/image_raw", "/bow/image_raw"], "confidence": 0.3}


def format_block(node_pattern, **values):
    return yaml.safe_dump({node_pattern: {"ros__parameters": values}})


@pytest.fixture
def load_file(tmp_path):
    def load(content, *flags, topic=None, namespace=""):
        path, parser = tmp_path / "params.yaml", argparse.ArgumentParser()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        add_setting_flags(parser)
        parser.set_defaults(namespace=namespace)
        return load_settings(parser.parse_args(["--params-file", str(path), *flags]), lambda: topic)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_endings_are_equivalent(load_file, encoding):
    text = "other:\n  ros__parameters: {gate: 3}\n"
    text += "usv:\n  perception_node:\n    ros__parameters:\n      confidence: 0.5 # é\n      image: /a\n"
    assert dict(load_file(text.replace("\n", "\r\n").encode(encoding))) == dict(Settings(confidence=0.5))


def test_flags_override_the_file(run_cli, tmp_path):
    (tmp_path / "p.yaml").write_text(format_block("/**", confidence=5))
    arguments = "process", tmp_path / "missing.png", tmp_path / "out.png", "--params-file", tmp_path / "p.yaml"
    assert "confidence" in run_cli(*arguments, code=2)
    assert "no such file" in run_cli(*arguments, "--confidence", "0.5", code=2)


def test_blocks_of_other_namespaces_are_not_merged(load_file, caplog):
    boats = format_block("/a/perception_node", confidence=0.6) + format_block("/b/perception_node", tiles=True)
    text = format_block("/**", confidence=0.3) + boats
    assert dict(load_file(text)) == dict(Settings(confidence=0.3))
    assert "/a/perception_node, /b/perception_node do not apply" in caplog.text
    assert dict(load_file(text, "--node", "/a/perception_node")) == dict(Settings(confidence=0.6))
    assert dict(load_file(text, namespace="b")) == dict(Settings(confidence=0.3, tiles=True))
    with pytest.raises(ConfigurationError, match="select one with --node"):
        load_file(boats)


def test_duplicate_blocks_are_merged(load_file):
    result = load_file(format_block("/**", confidence=0.3) + format_block("/**", tiles=True))
    assert (result.confidence, result.tiles) == (0.3, True)


def test_camera_value_equal_to_the_nodes_replaces_an_earlier_override(load_file):
    text = format_block("/**", cameras="bow", bow={"confidence": 0.7})
    assert load_file(text + format_block("/perception_node", confidence=0.3, bow={"confidence": 0.3})).confidence == 0.3


def test_blocks_of_the_split_nodes_are_combined(load_file):
    text = format_block("/restore_node", stages=["dehaze"]) + format_block("/detect_node", stages="detect", tiles=True)
    assert dict(load_file(text)) == dict(Settings(stages="dehaze,detect", tiles=True))


@pytest.mark.parametrize("override", [{"bow.confidence": 0.7}, {"bow": {"confidence": 0.7}}])
def test_per_camera_values_follow_the_topic_or_the_flag(load_file, caplog, override):
    text = format_block("/**", **TWO_CAMERAS, **override)
    assert load_file(text, topic="/bow/image_raw").confidence == load_file(text, "--camera", "bow").confidence == 0.7
    assert load_file(text, topic="/port/image_raw").confidence == 0.3
    assert load_file(text, "--confidence", "0.1", topic="/bow/image_raw").confidence == 0.1
    assert not caplog.text
    assert load_file(text).confidence == 0.3 and "bow.confidence not applied; pass --camera" in caplog.text
    assert load_file(format_block("/**", cameras="bow", **override)).confidence == 0.7
    with pytest.raises(ConfigurationError, match="has the cameras port, bow"):
        load_file(text, "--camera", "stern")


def test_only_cameras_values_do_not_apply_to_another_topic(load_file, caplog):
    text = format_block("/**", image="/bow/image_raw", cameras="bow", bow={"confidence": 0.7})
    assert load_file(text, topic="/stern/image_raw").confidence == 0.25 and "pass --camera" in caplog.text


def test_process_and_evaluate_use_the_settings_of_the_bags_camera(run_cli, tmp_path):
    (tmp_path / "p.yaml").write_text(format_block("/**", stages="detect", **{"bow.confidence": 1.0}))
    bags = [write_camera_bag(tmp_path / name, [render_clear()], [f"/{name}/image_raw"]) for name in ("bow", "port")]
    flags = "--params-file", tmp_path / "p.yaml"
    assert " 0 detections" in run_cli("process", bags[0], tmp_path / "bow_out", *flags)
    assert " 3 detections" in run_cli("process", bags[1], tmp_path / "port_out", *flags)
    run_cli("evaluate", *bags, *flags, "--json", tmp_path / "scores.json")
    recordings = yaml.safe_load((tmp_path / "scores.json").read_text())["recordings"]
    assert [each["arms"]["raw"]["detections_per_frame"] for each in recordings] == [0, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("/**:\n  ros__parameters:\n    gate: false\n  confidence: 0.5\n", "`confidence` is outside"),
        ("/**:\n  ros__parameters:\n    gate: false\nconfidence: 0.5\n", "`confidence` is outside"),
        ("/**:\n  ros__parameters: {}\n/perception_node:\n  ros_parameters: {gate: false}\n", "two underscores"),
        ("ros__parameters: {gate: false}\n", "under a node name"),
        (format_block("/**", detection={"confidence": 0.5}), "`detection` is not a camera"),
        (format_block("/**", **TWO_CAMERAS, **{"bow.device": "cpu"}), "cannot be set per camera"),
        (format_block("/**", **TWO_CAMERAS, **{"bow.confidense": 0.5}), "did you mean bow.confidence"),
        (format_block("/**", **TWO_CAMERAS, **{"bow.confidence": 5}), "bow.confidence: "),
        (format_block("/**", Confidence=0.5), "did you mean confidence"),
        (format_block("/perception_node", robot_base_frame="base"), "robot_base_frame: no such setting"),
    ],
)
def test_invalid_files_are_rejected_with_the_cause(load_file, text, cause):
    with pytest.raises(ConfigurationError, match=cause):
        load_file(text)


def test_shared_block_may_hold_parameters_of_other_nodes(load_file, caplog):
    assert load_file(format_block("/**", robot_base_frame="base", confidence=0.4)).confidence == 0.4
    assert "robot_base_frame" in caplog.text


def test_paths_are_relative_to_the_file_and_then_to_the_working_directory(load_file, tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    text = format_block("/**", mask="masks/bow.png", dehaze_model="veil")
    (tmp_path / "veil").mkdir()
    in_working_directory = save_image(Path("masks/bow.png"), render_clear())
    assert load_file(text).mask == "masks/bow.png" and load_file(text).dehaze_model == "veil"
    beside_file = save_image(tmp_path / "masks/bow.png", render_clear())
    with pytest.raises(ConfigurationError, match="use an absolute path"):
        load_file(text)
    in_working_directory.unlink()
    assert load_file(text).mask == str(beside_file)


def test_released_parameter_files_load(load_file):
    """Both were written by b6163e9: its config/perception.yaml, and `ros2 param dump` of a two-camera node."""
    defaults = load_file((RELEASED / "perception.yaml").read_text())
    assert dict(defaults) == dict(Settings(detector_size=640))
    dump = (RELEASED / "param_dump.yaml").read_text()
    assert dict(load_file(dump, "--camera", "port")) == dict(Settings(detector_size=640, confidence=0.4))
    assert dict(load_file(dump, "--camera", "bow")) == dict(
        Settings(detector_size=640, confidence=0.4, haze_threshold=0.7)
    )


LINES = ["/**:", "  ros__parameters:", "    gate: no", "    - a", "\t", "[", "3:", "    1: {}", ": :", "    a: &a [*a]"]
LINES += [
    "    bow:",
    '      mask: "\\0"',
    "    image: [a, b]",
    "    ? [1]",
    "    <<: 1",
    "    mask: 2027-13-01",
    "/*/x:",
]


@given(st.lists(st.sampled_from(LINES), max_size=6), st.booleans())
def test_any_file_is_read_or_rejected(tmp_path_factory, lines, has_header):
    path, parser = tmp_path_factory.getbasetemp() / "any.yaml", argparse.ArgumentParser()
    path.write_text("\n".join(LINES[:2] * has_header + lines))
    add_setting_flags(parser)
    try:
        result = load_settings(parser.parse_args(["--params-file", str(path)]))
    except ConfigurationError as error:
        assert "\n" not in str(error)
    else:
        assert result.model_fields_set <= {"gate", "mask"}


NODE_PATTERNS = ["/**", "/usv/perception_node", "usv/perception_node", "/**/perception_node", "/*/perception_node"]
NODE_PATTERNS += ["/usv/*", "/*", "perception_node", "/other/perception_node", "/usv/other", "/usv/**"]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*NODE_PATTERNS, "-p"]), min_size=1, max_size=5))
def test_precedence_equals_rclpy(tmp_path_factory, sources):
    rclpy = pytest.importorskip("rclpy")
    argv = ["--ros-args"]
    for index, source in enumerate(sources):
        path = tmp_path_factory.getbasetemp() / f"source{index}.yaml"
        path.write_text(format_block(source, detector_size=100 + index))
        argv += ["-p", f"detector_size:={100 + index}"] if source == "-p" else ["--params-file", str(path)]
    context = rclpy.Context()
    context.init(args=argv)
    node = rclpy.create_node("perception_node", namespace="/usv", context=context, start_parameter_services=False)
    expected = node.declare_parameter("detector_size", 0).value
    node.destroy_node()
    context.shutdown()
    assert load_configuration(argv, "/usv/perception_node", True).values.get("detector_size", 0) == expected
