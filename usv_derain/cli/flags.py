"""Command-line flags generated from an `Options` class."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from usv_derain.cli.params_file import load_file_settings
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frame_range import FrameRange
from usv_derain.core.options import Options
from usv_derain.core.settings import PATH_SETTINGS, Settings


def add_option_flags(
    parser: argparse.ArgumentParser, options: type[Options], title: str, skip: tuple[str, ...] = ()
) -> None:
    group = parser.add_argument_group(title)
    for name, field in options.model_fields.items():
        if name in skip:
            continue
        default = ",".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
        default_text = f" (default: {default})" if options is Settings and default != "" else ""
        help_text = f"{field.description}{default_text}".replace("%", "%%")
        type_options: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction} if field.annotation is bool else {"metavar": "X"}
        )
        group.add_argument(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, help=help_text, **type_options)


def get_overrides(arguments: argparse.Namespace, options: type[Options]) -> dict[str, Any]:
    """Return the fields of `options` that were passed as flags."""
    return {name: value for name, value in vars(arguments).items() if name in options.model_fields}


def add_range_flags(parser: argparse.ArgumentParser) -> None:
    add_option_flags(parser, FrameRange, "part of the recording")


def load_frame_range(arguments: argparse.Namespace) -> FrameRange:
    return FrameRange(**get_overrides(arguments, FrameRange))


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    add_parameter_file_flags(parser)
    add_option_flags(parser, Settings, "settings")


def add_parameter_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--params-file", type=Path, metavar="FILE", help="a ROS parameter file; flags override it")
    parser.add_argument("--node", metavar="NAME", help="the node to read from that file (default: /perception_node)")
    parser.add_argument("--camera", metavar="NAME", help="the camera whose settings to read from that file")


def load_settings(
    arguments: argparse.Namespace, get_topic: Callable[[], str | None] = lambda: None, **defaults: Any
) -> Settings:
    """Merge `defaults`, `--params-file` and the flags. `get_topic` returns the input's camera topic, if it has one."""
    values = get_overrides(arguments, Settings)
    if arguments.params_file:
        namespace = getattr(arguments, "namespace", "")
        values = load_file_settings(
            arguments.params_file, values, arguments.node, namespace, arguments.camera, get_topic
        )
    elif arguments.node or arguments.camera:
        raise ConfigurationError("--node and --camera need --params-file")
    return Settings(**defaults | values)


def load_compared_settings(
    path: Path, arguments: argparse.Namespace, get_topic: Callable[[], str | None], **defaults: Any
) -> Settings:
    """The file's values override the flags, which describe the current settings. `--params-file` is not merged."""
    values = load_file_settings(path, {}, arguments.node, "", arguments.camera, get_topic)
    return Settings(**defaults | get_overrides(arguments, Settings) | values)


def list_setting_inputs(arguments: argparse.Namespace, settings: Settings, *model_names: str) -> list[Path | None]:
    """Return the files that `settings` were read from or refer to, and those of `model_names`."""
    from usv_derain.networks.weights_file import get_weights_path, list_shipped_models

    names = *(getattr(settings, name) for name in PATH_SETTINGS), *model_names, *list_shipped_models()
    return [arguments.params_file, *map(get_weights_path, filter(None, names))]
