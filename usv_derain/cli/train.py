"""Train or fine-tune a network."""

import argparse
from pathlib import Path

import yaml

from usv_derain.cli.extras import require_training_libraries
from usv_derain.cli.flags import add_option_flags, add_parameter_file_flags, get_overrides, load_settings
from usv_derain.training.recipe import Recipe, load_recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="MODEL", help="a model's name, a shipped recipe's name or a recipe file")
    parser.add_argument("--output", type=Path, required=True, help="the .safetensors file to write")
    for name, help_text in (
        ("clear", "directories, videos or bags of clear weather"),
        ("pairs", "directories of degraded images with their clean targets"),
        ("streaks", "directories of rain layers on black, to add to clear frames"),
        ("foggy", "directories, videos or bags of real fog, for haze-gauge and view-gauge"),
    ):
        parser.add_argument(
            f"--{name}", type=Path, nargs="+", action="extend", default=[], metavar="PATH", help=help_text
        )
    parser.add_argument(
        "--data", type=Path, help="for the detector: a data set's YAML file, or an export's directory or zip file"
    )
    parser.add_argument("--images", type=Path, metavar="DIR", help="the images of a --data export that has none")
    parser.add_argument(
        "--confidence", default=argparse.SUPPRESS, help="the deployed confidence, at which the detector is scored"
    )
    add_parameter_file_flags(parser)
    parser.add_argument("--restored", action="store_true", help="derain and dehaze the --data images before training")
    parser.add_argument("--topic", help="the camera topic of bags")
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--workers", type=int, help="data loader processes (default: 8 on a GPU, 0 on a CPU)")
    parser.add_argument(
        "--checkpoint-seconds", type=float, default=60, help="seconds between checkpoints (default: 60)"
    )
    parser.add_argument("--resume", action="store_true", help="continue from the last checkpoint")
    parser.add_argument("--force", action="store_true", help="replace the output and any earlier run")
    add_option_flags(
        parser, Recipe, "recipe (defaults come from the model's recipe file)", skip=("model", "network", "loss")
    )
    for name, example in (("network", "{pyramid: false}"), ("loss", "{mse: 1, tv: 0.02}")):
        parser.add_argument(f"--{name}", type=yaml.safe_load, default=argparse.SUPPRESS, help=f"such as '{example}'")


def run_command(arguments: argparse.Namespace) -> None:
    require_training_libraries()

    from usv_derain.networks.weights_file import get_weights_path
    from usv_derain.training.checkpoint import get_checkpoint_path, read_checkpoint
    from usv_derain.training.run import train_model
    from usv_derain.training.sources import Sources

    is_resumed = arguments.resume and arguments.output.name and get_checkpoint_path(arguments.output).exists()
    resumed_values = read_checkpoint(get_checkpoint_path(arguments.output))["recipe"] if is_resumed else None
    recipe = load_recipe(arguments.recipe, resumed_values, **get_overrides(arguments, Recipe))
    old_model = "ship-n" if recipe.start_from in ("shipped", "scratch") else recipe.start_from
    settings = load_settings(arguments, detector_model=old_model)
    train_model(
        recipe,
        Sources(**{name: getattr(arguments, name) for name in Sources.__dataclass_fields__}),
        arguments.output,
        device=arguments.device,
        resume=arguments.resume,
        force=arguments.force,
        worker_count=arguments.workers,
        checkpoint_interval_sec=arguments.checkpoint_seconds,
        extra_inputs=[Path(arguments.recipe), get_weights_path(settings.detector_model)],
        deployed_settings=settings,
    )
