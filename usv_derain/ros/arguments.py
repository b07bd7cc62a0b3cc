"""A node's parameter sources: its ROS arguments, and the launch arguments that perception.launch.py forwards."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import yaml

from usv_derain.core.node_configuration import (
    NodeConfiguration,
    mark_inherited,
    resolve_parameters,
    select_file_blocks,
)
from usv_derain.core.parameter_files import ALL_NODES, ParameterBlock, read_parameter_file, select_blocks
from usv_derain.core.paths import expand_path


@dataclass(frozen=True)
class LaunchArguments:
    """The JSON value of `--launch-arguments`."""

    # The name of the pipeline as one node. Its parameter blocks also apply to the split nodes and the player.
    pipeline_name: str
    split: bool = False
    play: str = ""
    params_file: str = ""
    settings: dict[str, str | bool] = field(default_factory=dict)
    # The names of the arguments that came from a parent launch file, rather than from the include itself.
    inherited: list[str] = field(default_factory=list)


def parse_launch_arguments(argv: Sequence[str]) -> LaunchArguments | None:
    texts = [value for flag, value in pairwise(argv) if flag == "--launch-arguments"]
    return LaunchArguments(**json.loads(texts[-1])) if texts else None


def load_configuration(argv: Sequence[str], node_name: str, is_pipeline_node: bool) -> NodeConfiguration:
    """Resolve the pipeline's parameters for `node_name`: ROS arguments, `params_file`, then launch arguments."""
    ros_blocks, launch = list(_read_ros_arguments(argv)), parse_launch_arguments(argv)
    if launch is None:
        return resolve_parameters(select_blocks(ros_blocks, [node_name]) if is_pipeline_node else [])
    pipeline_name = f"{node_name.rpartition('/')[0]}/{launch.pipeline_name}"
    node_names = [pipeline_name, node_name] if is_pipeline_node else [pipeline_name]
    blocks = mark_inherited(select_blocks(ros_blocks, node_names))
    if launch.params_file:
        path = expand_path(launch.params_file)
        if "params_file" in launch.inherited:
            blocks += mark_inherited(select_blocks(read_parameter_file(path), node_names))
        else:
            blocks += select_file_blocks(path, read_parameter_file(path), *node_names)
    for name, value in launch.settings.items():
        blocks.append(
            ParameterBlock(ALL_NODES, {name: value}, "launch arguments", is_inherited=name in launch.inherited)
        )
    return resolve_parameters(blocks)


def _read_ros_arguments(argv: Sequence[str]) -> Iterator[ParameterBlock]:
    """Yield the blocks of `--params-file` and `-p`, whose syntax rcl has already validated."""
    is_ros_argument = False
    for flag, value in pairwise(argv):
        is_ros_argument = flag == "--ros-args" or (is_ros_argument and flag != "--")
        if is_ros_argument and flag == "--params-file":
            yield from read_parameter_file(Path(value))
        elif is_ros_argument and flag in ("-p", "--param"):
            qualified_name, _, text = value.partition(":=")
            node, _, name = qualified_name.rpartition(":")
            yield ParameterBlock(node or ALL_NODES, {name: yaml.safe_load(text)}, "--ros-args")
