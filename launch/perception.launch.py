"""Camera topics in; restored images and ship detections out.

`ros2 launch` runs under the system's interpreter, so this file imports only ROS and the standard library. It does not
interpret the settings: it forwards them, and the nodes resolve them (usv_derain/ros/arguments.py).
"""

import inspect
import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    TimerAction,
)
from launch.logging import get_logger
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

log = get_logger("usv_derain")

EXIT_CONFIGURATION_ERROR = 2
RESPAWN_DELAY_SEC = 1.0
# Name: default and description.
LAUNCH_OPTIONS = {
    "params_file": ("", "a YAML file like config/perception.yaml; the setting arguments override it"),
    "namespace": ("", "the nodes' namespace"),
    "node_name": ("perception_node", "the node's name; with split, the prefix of the two nodes' names"),
    "log_level": ("info", "debug, info, warn, error or fatal"),
    "respawn": ("true", "restart a node that exits with an error"),
    "use_sim_time": ("", "true to follow /clock"),
    "split": ("false", "true to restore and detect in two processes"),
    "play": ("", "a bag, video or image directory to publish as the camera, or demo"),
}
# The shipped parameter file lists every setting under its description.
SETTING_DESCRIPTIONS = {
    name: description
    for description, name in re.findall(
        r"^    # (.+)\n    (\w+):", (Path(__file__).parents[1] / "config/perception.yaml").read_text("utf-8"), re.M
    )
}
# Launch configurations that `launch` reads itself.
BUILT_IN_ARGUMENTS = ("launch-prefix", "launch-prefix-filter", "emulate_tty", "sigterm_timeout", "sigkill_timeout")
VALUE_PATTERNS = {
    "namespace": r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*/?)?",
    "node_name": r"[A-Za-z_]\w*",
    **dict.fromkeys(("respawn", "use_sim_time", "split"), r"(?i)true|false|1|0"),
}


def find_enclosing_entities() -> list[Any]:
    """Return the launch entities that are being visited, innermost first.

    All launch files share one dictionary of arguments, and `launch` has no API that tells where a value came from.
    """
    frames = [info.frame for info in inspect.stack(0) if info.function == "visit_all_entities_and_collect_futures"]
    return [frame.f_locals.get("entity") for frame in frames]


def collect_arguments(context: LaunchContext, entities: list[Any]) -> tuple[dict[str, str], list[str]]:
    """Return the non-empty arguments that are meant for this file, and the names of the inherited ones among them.

    An argument of an enclosing include is inherited, unless a parent launch file declares that name for itself.
    """
    passed_names = [
        {
            perform_substitutions(context, normalize_to_list_of_substitutions(name))
            for name, _ in entity.launch_arguments
        }
        for entity in entities
        if isinstance(entity, IncludeLaunchDescription)
    ]
    parents = [entity for entity in entities if isinstance(entity, LaunchDescription)][1:]
    parent_names = {
        each.name for parent in parents for each in parent.entities if isinstance(each, DeclareLaunchArgument)
    }
    known_names, own_names = {*SETTING_DESCRIPTIONS, *LAUNCH_OPTIONS}, set().union(*passed_names[:1])
    inherited_names = ((set().union(*passed_names) - parent_names) & known_names | {"use_sim_time"}) - own_names
    if ignored_names := parent_names & known_names - own_names - inherited_names:
        log.info(
            f"not using the parent's arguments {', '.join(sorted(ignored_names))}; pass them to the include to use them"
        )
    names = (own_names | inherited_names).difference(BUILT_IN_ARGUMENTS)
    arguments = {name: value for name in sorted(names) if (value := context.launch_configurations[name].strip())}
    return arguments, sorted(inherited_names)


def is_top_level(context: LaunchContext, entities: list[Any]) -> bool:
    """Return whether this file is all that is being launched."""
    root = getattr(context.locals.event, "launch_description", None)
    includes = [entity for entity in entities if isinstance(entity, IncludeLaunchDescription)]
    return root is not None and len(includes) == 1 and list(root.entities) == includes


def report_failure(message: str, ends_launch: bool) -> list[Action]:
    if ends_launch:
        raise RuntimeError(message)
    log.error(message)
    return []


def handle_exit(
    respawn: bool, ends_launch: bool, is_first_start: bool, event: Any, context: LaunchContext
) -> list[Action]:
    """Respawn a failed node, unless it rejected its configuration at the first start."""
    if context.is_shutdown or event.returncode == 0:
        return []
    if not respawn or (is_first_start and event.returncode == EXIT_CONFIGURATION_ERROR):
        return report_failure(f"{event.process_name} exited with {event.returncode}; its message is above", ends_launch)
    # The resolved command is reused, because the parent's namespace, remappings and parameters are out of scope by now.
    on_exit = partial(handle_exit, respawn, ends_launch, False)
    process = ExecuteProcess(cmd=event.cmd, env=event.env, cwd=event.cwd, output="screen", on_exit=on_exit)
    return [TimerAction(period=RESPAWN_DELAY_SEC, actions=[process])]


def create_nodes(context: LaunchContext) -> list[Action]:
    entities = find_enclosing_entities()
    ends_launch, (arguments, inherited_names) = is_top_level(context, entities), collect_arguments(context, entities)
    for name, pattern in VALUE_PATTERNS.items():
        if name in arguments and not re.fullmatch(pattern, arguments[name], re.ASCII):
            return report_failure(f"{name}: invalid value {arguments[name]!r} ({LAUNCH_OPTIONS[name][1]})", ends_launch)
    options = {name: arguments.pop(name, default) for name, (default, _) in LAUNCH_OPTIONS.items()}
    respawn, split, use_sim_time = (
        options[name].lower() in ("true", "1") for name in ("respawn", "split", "use_sim_time")
    )
    forwarded = {
        "pipeline_name": options["node_name"],
        "split": split,
        "play": options["play"],
        "params_file": options["params_file"],
        "settings": arguments | ({"use_sim_time": use_sim_time} if options["use_sim_time"] else {}),
        "inherited": inherited_names,
    }
    name_prefix = "" if options["node_name"] == "perception_node" else f"{options['node_name']}_"
    executables = ["restore_node", "detect_node"] if split else ["perception_node"]
    return [
        Node(
            package="usv_derain",
            executable=executable,
            name=options["node_name"] if executable == "perception_node" else name_prefix + executable,
            namespace=re.sub(r"(?<=.)/$", "", options["namespace"]) or None,
            arguments=["--launch-arguments", json.dumps(forwarded)],
            ros_arguments=["--log-level", options["log_level"]],
            output="screen",
            on_exit=partial(handle_exit, respawn, ends_launch, True),
        )
        for executable in executables + (["player_node"] if options["play"] else [])
    ]


def generate_launch_description() -> LaunchDescription:
    # An empty setting argument leaves the value in params_file, or else the default.
    arguments = {name: ("", description) for name, description in SETTING_DESCRIPTIONS.items()} | LAUNCH_OPTIONS
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    # The group's scope keeps these defaults from replacing a parent's.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=create_nodes)])])
