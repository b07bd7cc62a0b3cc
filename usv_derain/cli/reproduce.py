"""Train and evaluate the rows of a paper's tables, on its data set in the published layout."""

import argparse
from pathlib import Path

from usv_derain.cli.extras import require_training_libraries
from usv_derain.cli.flags import add_option_flags, get_overrides
from usv_derain.core.options import split_commas
from usv_derain.training.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paper", choices=("two-stage", "dbcgan"))
    parser.add_argument("data", type=Path, help="Rain14000, NH-HAZE or NH-HAZE2")
    parser.add_argument("--output", type=Path, required=True, help="directory for each row's weights and checkpoints")
    parser.add_argument(
        "--rows", type=split_commas, default=(), help="comma-separated rows, such as full (default: all)"
    )
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    add_option_flags(parser, Recipe, "overrides of the paper's recipe", skip=("model", "network", "loss", "int8"))


def run_command(arguments: argparse.Namespace) -> None:
    require_training_libraries()

    from usv_derain.training.papers import reproduce_rows

    results = reproduce_rows(
        arguments.paper,
        arguments.data,
        arguments.output,
        arguments.rows,
        arguments.device,
        **get_overrides(arguments, Recipe),
    )
    lines = [
        "| {} | {psnr_rgb:.2f} / {ssim_rgb:.4f} | {psnr_y:.2f} / {ssim_y:.4f} |".format(row, **metrics)
        for row, metrics in results
    ]
    if lines:
        print("| Row | PSNR / SSIM, RGB | PSNR / SSIM, Y |", "|---|---|---|", *lines, sep="\n")
