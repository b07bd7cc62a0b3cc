"""Check this machine, and optionally a camera topic."""

import argparse

from usv_derain.cli.flags import add_setting_flags, load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("positional_topic", nargs="?", metavar="TOPIC", help="a camera topic to check")
    parser.add_argument("--topic", help="the same, as a flag")
    parser.add_argument("--seconds", type=float, default=3, help="how long to subscribe (default: %(default)s)")
    add_setting_flags(parser)


def run_command(arguments: argparse.Namespace) -> int:
    from usv_derain.tools.doctor import run_checks

    topic, has_failure = arguments.positional_topic or arguments.topic, False
    for finding in run_checks(load_settings(arguments, lambda: topic), topic, arguments.seconds):
        print(f"{finding.level:<5} {finding.text}" + (f"\n      fix: {finding.fix}" if finding.fix else ""), flush=True)
        has_failure |= finding.level == "FAIL"
    return int(has_failure)
