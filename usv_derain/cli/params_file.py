"""`--params-file`: the settings that one camera of a node would get from a ROS parameter file."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from usv_derain.core.errors import ConfigurationError, InputError
from usv_derain.core.node_configuration import (
    PER_CAMERA_SETTINGS,
    PIPELINE_NODE_NAMES,
    NodeConfiguration,
    resolve_parameters,
    select_file_blocks,
)
from usv_derain.core.parameter_files import ParameterBlock, read_parameter_file, select_blocks

log = logging.getLogger(__name__)

DEFAULT_NODE = "/perception_node"


def load_file_settings(
    path: Path,
    overrides: dict[str, Any],
    node: str | None,
    namespace: str,
    camera: str | None,
    get_topic: Callable[[], str | None],
) -> dict[str, Any]:
    """Return the settings that the file or `overrides` set. `get_topic` is called only if cameras differ."""
    blocks = read_parameter_file(path)
    blocks = select_file_blocks(path, blocks, "/" + node.strip("/") if node else _infer_node(path, blocks, namespace))
    # A launch argument can name the cameras, so `bow.mask` is valid without them. A nested `bow:` could be a typo.
    dotted_names = [name.partition(".") for block in blocks for name in block.values if name not in block.nested_names]
    undeclared_cameras = [prefix for prefix, _, setting in dotted_names if setting in PER_CAMERA_SETTINGS]
    flags = ParameterBlock("flags", overrides, "the command line")
    configuration = resolve_parameters([*blocks, flags], undeclared_cameras)
    camera_names = list(filter(None, dict.fromkeys((*configuration.camera_names, *undeclared_cameras))))
    if camera and camera not in camera_names:
        raise ConfigurationError(f"--camera {camera}: {path} has the cameras {', '.join(camera_names) or '(none)'}")
    camera_keys = [name for name in configuration.values if name.partition(".")[0] in camera_names and "." in name]
    if camera_keys and not camera:
        camera = _infer_camera(configuration, camera_names, get_topic())
        if not camera:
            log.warning("%s: %s not applied; pass --camera to select a camera", path, ", ".join(camera_keys))
    settings = configuration.get_settings(camera or "")
    return {name: getattr(settings, name) for name in settings.model_fields_set} | overrides


def find_camera_topic(path: Path, topic: str | None, excluded_topic: str | None = None) -> str | None:
    """Return the camera topic of a bag, or None for other recordings."""
    from usv_derain.recordings.reader import open_recording

    with suppress(InputError):  # the command reports the error when it opens the recording
        return getattr(open_recording(path, topic, excluded_topic=excluded_topic), "topic", None)
    return None


def _infer_node(path: Path, blocks: Sequence[ParameterBlock], namespace: str) -> str:
    """Return the first that has a block: the node in `namespace`, the default node, or the file's only pipeline."""
    namespaced_node = f"/{namespace.strip('/')}{DEFAULT_NODE}"
    if any(block.matches_node(namespaced_node) and not block.matches_node(DEFAULT_NODE) for block in blocks):
        return namespaced_node
    if select_blocks(blocks, [DEFAULT_NODE]):
        return DEFAULT_NODE
    names = ["/" + block.node_pattern.strip("/") for block in blocks]
    pipelines = [
        prefix + DEFAULT_NODE
        for prefix, _, base_name in (name.rpartition("/") for name in names)
        if base_name in (*PIPELINE_NODE_NAMES, "*", "**")
    ]
    candidates = list(dict.fromkeys(pipelines or names))
    if len(candidates) > 1:
        raise ConfigurationError(f"{path}: has blocks for {', '.join(candidates)}; select one with --node")
    return candidates[0].replace("*", "_")


def _infer_camera(configuration: NodeConfiguration, camera_names: list[str], topic: str | None) -> str | None:
    """Return the camera whose `image` is `topic`, the one that `topic` names, or the node's only camera."""
    absolute_topic = "/" + (topic or "").strip("/")
    image_topics = dict(zip(configuration.camera_names, configuration.node_settings.image, strict=True))
    # If the file lists its topics, a bag with another topic may be from another camera.
    may_be_only_camera = topic is None or "image" not in configuration.values
    for matches in (
        [name for name, image in image_topics.items() if name and absolute_topic.endswith("/" + image.lstrip("~/"))],
        [name for name in camera_names if name in absolute_topic.split("/")],
        [name for name in configuration.camera_names if name and may_be_only_camera],
    ):
        if len(matches) == 1:
            return matches[0]
    return None
