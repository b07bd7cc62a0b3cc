"""Clone and lay out the training data of the shipped models."""

import argparse
from pathlib import Path

from usv_derain.core.errors import ConfigurationError
from usv_derain.training.preparation.manifest import MANIFEST_PATH


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", type=Path, required=True, help="the directory to create")
    parser.add_argument("--clones", type=Path, required=True, help="holds OWNER/NAME clones; missing ones are cloned")
    parser.add_argument("--remote", default="https://github.com", help="the URL prefix to clone (default: %(default)s)")
    parser.add_argument("--manifest", type=Path, default=MANIFEST_PATH, help="a .tsv or .tsv.xz list of git blobs")
    parser.add_argument("--fleets", type=int, default=4000, help="multi-ship scenes to compose (default: %(default)s)")


def run_command(arguments: argparse.Namespace) -> None:
    from usv_derain.training.preparation.layout import prepare_data

    if arguments.fleets < 0:
        raise ConfigurationError(f"--fleets must be 0 or more, not {arguments.fleets}")
    prepare_data(arguments.manifest, arguments.clones, arguments.remote, arguments.output, arguments.fleets)
