"""Resolve parameter blocks to the settings of a node and its cameras."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from usv_derain.core.camera_names import get_camera_names
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.options import Options, make_unknown_setting_error
from usv_derain.core.parameter_files import ALL_NODES, ParameterBlock, select_blocks
from usv_derain.core.settings import MODEL_SETTINGS, SHARED_SETTINGS, NodeSettings, Settings

log = logging.getLogger(__name__)

PIPELINE_NODE_NAMES = ("perception_node", "restore_node", "detect_node")
SETTING_FIELDS = Settings.model_fields | NodeSettings.model_fields
PER_CAMERA_SETTINGS = tuple(name for name in Settings.model_fields if name not in MODEL_SETTINGS + SHARED_SETTINGS)
# Declared by rclpy itself, and so present in the output of `ros2 param dump`.
ROS_FLAGS = ("use_sim_time", "start_type_description_service")
# In a shared block, an unknown name at least this similar to a setting is a typo, and not another node's parameter.
TYPO_SIMILARITY = 0.8


class NodeConfiguration:
    """Validated parameter values. A camera's settings are the node's, overridden by its `<camera>.<setting>` values."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = dict(values)
        self.node_settings = NodeSettings(**self._select_values(NodeSettings.model_fields))
        self.camera_names = get_camera_names(self.node_settings.image, self.node_settings.cameras)
        self.shared_settings = self.get_settings("")
        self.camera_settings = [self.get_settings(name) for name in self.camera_names]

    def get_settings(self, camera_name: str) -> Settings:
        overrides = self._select_values(PER_CAMERA_SETTINGS, f"{camera_name}.")
        shared = self._select_values(Settings.model_fields)
        try:
            return Settings(**shared | overrides)
        except ConfigurationError as error:
            raise ConfigurationError(f"{camera_name}.{error}" if camera_name else str(error)) from None

    def get_effective_values(self) -> dict[str, Any]:
        """Return every parameter's value, including each named camera's."""
        values = dict(self.shared_settings) | dict(self.node_settings)
        for camera_name, settings in zip(self.camera_names, self.camera_settings, strict=True):
            values |= {f"{camera_name}.{name}": getattr(settings, name) for name in PER_CAMERA_SETTINGS if camera_name}
        return values

    def get_ros_flags(self) -> dict[str, bool]:
        flags = self._select_values(ROS_FLAGS)
        for name, value in flags.items():
            if not isinstance(value, bool):
                raise ConfigurationError(f"{name}: expected true or false, not {value!r}")
        return flags

    def _select_values(self, names: Iterable[str], prefix: str = "") -> dict[str, Any]:
        return {name: self.values[prefix + name] for name in names if prefix + name in self.values}


def resolve_parameters(blocks: Sequence[ParameterBlock], extra_camera_names: Sequence[str] = ()) -> NodeConfiguration:
    """Merge `blocks`, lowest precedence first. Per-camera values for `extra_camera_names` are accepted too."""
    merged = {name: value for block in blocks for name, value in _get_usable_values(block).items()}
    values = {name: value for name, value in merged.items() if value is not None}
    node_settings = NodeSettings(**{name: values[name] for name in ("image", "cameras") if name in values})
    camera_names = filter(None, (*get_camera_names(node_settings.image, node_settings.cameras), *extra_camera_names))
    known_names = {*SETTING_FIELDS, *(f"{camera}.{name}" for camera in camera_names for name in PER_CAMERA_SETTINGS)}
    for block in blocks:
        _check_unknown_names(block, known_names)
    return NodeConfiguration(
        {name: value for name, value in values.items() if name in known_names or _is_ros_parameter(name)}
    )


def select_file_blocks(
    path: Path, blocks: Sequence[ParameterBlock], pipeline_name: str, split_node_name: str = ""
) -> list[ParameterBlock]:
    """Select from a file that the user passed for the pipeline. The blocks for `split_node_name` rank highest.

    If no block matches `pipeline_name`, use those of the two split nodes, and then those without a namespace.
    """
    namespace, _, base_name = pipeline_name.rpartition("/")
    selected: list[ParameterBlock] = []
    for prefix in (namespace, ""):
        selected = selected or select_blocks(blocks, [f"{prefix}/{base_name}"]) or _merge_split_blocks(blocks, prefix)
    selected += [block for block in select_blocks(blocks, [split_node_name]) if not block.matches_node(pipeline_name)]
    skipped = dict.fromkeys(block.node_pattern for block in blocks if block not in selected)
    if not selected:
        raise ConfigurationError(f"{path}: no block matches the node {pipeline_name}; it has {', '.join(skipped)}")
    if namesakes := [pattern for pattern in skipped if pattern.rpartition("/")[2] == base_name]:
        log.warning("%s: the blocks for %s do not apply to %s", path, ", ".join(namesakes), pipeline_name)
    return selected


def mark_inherited(blocks: Sequence[ParameterBlock]) -> list[ParameterBlock]:
    return [replace(block, is_inherited=block.is_shared) for block in blocks]


def _merge_split_blocks(blocks: Sequence[ParameterBlock], namespace: str) -> list[ParameterBlock]:
    restore_blocks, detect_blocks = (select_blocks(blocks, [f"{namespace}/{name}"]) for name in PIPELINE_NODE_NAMES[1:])
    if not (restore_blocks or detect_blocks):
        return []
    # Each of the two nodes lists only its own stages.
    values = {name: value for block in restore_blocks for name, value in block.values.items()}
    restore_stages = Settings(stages=values.get("stages", "derain,dehaze")).stages
    stages = tuple(dict.fromkeys((*restore_stages, "detect")))
    return [*restore_blocks, *detect_blocks, ParameterBlock(ALL_NODES, {"stages": stages}, "")]


def _get_usable_values(block: ParameterBlock) -> dict[str, Any]:
    """Return the block's values, with None where a camera follows the node."""
    values: dict[str, Any] = {}
    for name, value in block.values.items():
        camera_name, _, setting = name.rpartition(".")
        # `ros2 param dump` lists every setting of every camera. One that repeats the node's is not an override.
        if camera_name and (value is None or (setting in block.values and value == block.values[setting])):
            values[name] = None
            continue
        value = "" if value is None else value
        if block.is_inherited and name in SETTING_FIELDS:
            try:
                options: type[Options] = Settings if name in Settings.model_fields else NodeSettings
                options(**{name: value})
            except ConfigurationError as error:
                log.warning("ignoring a value from %s: %s", block.origin, error)
                continue
        values[name] = value
    return values


def _check_unknown_names(block: ParameterBlock, known_names: set[str]) -> None:
    unknown_names = [name for name in block.values if name not in known_names and not _is_ros_parameter(name)]
    for name in () if block.is_inherited else unknown_names:
        prefix, _, setting = name.rpartition(".")
        if prefix and setting in SETTING_FIELDS:
            cause = (
                f"`{prefix}` is not a camera name" if setting in PER_CAMERA_SETTINGS else "it cannot be set per camera"
            )
            raise ConfigurationError(f"{block.origin}: {name}: no such setting; {cause}")
        if not block.is_shared or get_close_matches(name.lower(), known_names, cutoff=TYPO_SIMILARITY):
            raise ConfigurationError(f"{block.origin}: {make_unknown_setting_error(name, known_names)}")
    if unknown_names:
        level = logging.INFO if block.is_inherited else logging.WARNING
        log.log(level, "%s: ignoring names that are not settings: %s", block.origin, ", ".join(unknown_names))


def _is_ros_parameter(name: str) -> bool:
    return name in ROS_FLAGS or name.startswith("qos_overrides.")
