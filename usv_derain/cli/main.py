"""The `usv-derain` command."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from usv_derain import __version__
from usv_derain.core.errors import InputError

COMMANDS = (
    "demo",
    "process",
    "evaluate",
    "dataset",
    "prepare-data",
    "train",
    "reproduce",
    "export",
    "benchmark",
    "doctor",
    "models",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("usv-derain", description="See ships through rain and fog.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"usv_derain.cli.{name.replace('-', '_')}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run_command=module.run_command)
        module.add_arguments(command)
    arguments = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("usv_derain").setLevel(logging.INFO)
    # Raise SystemExit on these signals, so that partial outputs are removed. `nohup` ignores SIGHUP.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    try:
        return arguments.run_command(arguments) or 0
    except (InputError, OSError) as error:
        print(f"usv-derain: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
