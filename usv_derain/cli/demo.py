"""Render a recording in rain and haze, and run the pipeline on it."""

import argparse
from pathlib import Path

from usv_derain.cli.flags import add_setting_flags, list_setting_inputs, load_settings
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.output_files import reserve_outputs

OUTPUT_NAMES = ("passage", "restored", "before_after.jpg", "plan_view.png", "report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=Path, default=Path("usv-derain-demo"), help="output directory (default: %(default)s)"
    )
    parser.add_argument("--frames", type=int, default=30, help="frame count, at 10 Hz (default: %(default)s)")
    parser.add_argument("--force", action="store_true", help="replace an earlier demo's files")
    add_setting_flags(parser)


def run_command(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments)
    if arguments.frames < 1:
        raise ConfigurationError(f"--frames must be at least 1, not {arguments.frames}")

    from usv_derain.tools.demo import run_demo

    output_paths = [arguments.output / name for name in OUTPUT_NAMES]
    with reserve_outputs(output_paths, arguments.force, list_setting_inputs(arguments, settings)):
        run_demo(arguments.output, arguments.frames, settings)
