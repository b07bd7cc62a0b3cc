"""Time this package against the same networks in a plain PyTorch node."""

import argparse
import json
import re
from pathlib import Path

from usv_derain.cli.flags import add_setting_flags, list_setting_inputs, load_settings
from usv_derain.core.errors import ConfigurationError
from usv_derain.core.frames import Size, check_size
from usv_derain.core.options import split_commas
from usv_derain.core.output_files import atomic_write, reserve_outputs

SUITES = ("python", "gate", "contacts", "process", "node", "start")
SIZES = {"480p": (480, 640), "720p": (720, 1280), "1080p": (1080, 1920), "4k": (2160, 3840)}
MIN_SIDE = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suites", type=split_commas, default=",".join(SUITES), help="default: %(default)s")
    parser.add_argument(
        "--sizes",
        type=split_commas,
        default="720p,480p,1080p,4k,1023x577",
        help="the python suite runs at each, the others at the first (default: %(default)s)",
    )
    parser.add_argument("--seconds", type=float, default=4, help="minimum duration of each case (default: %(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results")
    parser.add_argument("--force", action="store_true", help="replace an existing file")
    add_setting_flags(parser)


def parse_size(text: str) -> Size:
    if text.lower() in SIZES:
        return SIZES[text.lower()]
    match = re.fullmatch(r"(\d+)x(\d+)", text)
    if not match or min(map(int, match.groups())) < MIN_SIDE:
        raise ConfigurationError(
            f"--sizes: {text} is not {', '.join(SIZES)} or WIDTHxHEIGHT of at least {MIN_SIDE} pixels per side"
        )
    check_size(int(match[1]), int(match[2]))
    return int(match[2]), int(match[1])


def run_command(arguments: argparse.Namespace) -> None:
    settings = load_settings(arguments, gate=False, derain_model="streak-small")
    sizes = {text: parse_size(text) for text in arguments.sizes}
    if unknown := set(arguments.suites) - set(SUITES):
        raise ConfigurationError(f"--suites: {', '.join(unknown)} is not one of {', '.join(SUITES)}")

    from usv_derain.performance.report import print_benchmark, run_benchmark

    with reserve_outputs([arguments.json], arguments.force, list_setting_inputs(arguments, settings)):
        result = run_benchmark(settings, arguments.suites, sizes, arguments.seconds)
        print_benchmark(result)
        if arguments.json:
            with atomic_write(arguments.json) as temp_path:
                temp_path.write_text(json.dumps(result, indent=1) + "\n")
