"""List the models."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes no arguments."""


def run_command(arguments: argparse.Namespace) -> None:
    from rich.console import Console
    from rich.table import Table

    from usv_derain.networks.descriptors import DESCRIPTORS
    from usv_derain.networks.weights_file import read_weights
    from usv_derain.performance.arithmetic import count_giga_macs, count_parameters

    table = Table("Model", "Stage", "Parameters", "GMAC, 720p", "Description")
    table.columns[0].no_wrap = True
    for name, descriptor in DESCRIPTORS.items():
        summary = descriptor.summary + ("" if descriptor.has_shipped_weights else "; no weights are included")
        options = read_weights(name).options if descriptor.has_shipped_weights else {}
        table.add_row(
            name,
            descriptor.stage,
            f"{count_parameters(name, options):,}",
            f"{count_giga_macs(name, options, (720, 1280)):.2f}",
            summary,
        )
    Console().print(table)
