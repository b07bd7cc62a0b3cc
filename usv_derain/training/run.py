"""A complete training run: from a recipe and training data to a weights file."""

import logging
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch
from torch import nn

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.output_checks import check_directory_holds_no_input, check_outputs
from usv_derain.core.output_files import reserve_outputs
from usv_derain.core.settings import Settings
from usv_derain.inference.backends.selection import resolve_device
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.quantization import calibrate_int8
from usv_derain.networks.streak import has_two_frame_layers
from usv_derain.networks.weights_file import Weights, get_weights_path
from usv_derain.training import distributed
from usv_derain.training.checkpoint import get_checkpoint_path, read_checkpoint
from usv_derain.training.detector_data import list_dataset_entries
from usv_derain.training.detector_report import print_detector_report
from usv_derain.training.detector_task import DetectorTask
from usv_derain.training.gauge_task import GaugeTask
from usv_derain.training.haze_task import HazeTask
from usv_derain.training.initial_weights import build_initial_network
from usv_derain.training.loop import Trainer
from usv_derain.training.rain_task import RainTask
from usv_derain.training.recipe import Recipe
from usv_derain.training.sources import Sources
from usv_derain.training.step import update_ema
from usv_derain.training.task import Task
from usv_derain.training.view.task import ViewTask

log = logging.getLogger(__name__)

MAX_CALIBRATION_CROPS = 256
TASKS_BY_STAGE: dict[str, Callable[[Recipe, torch.device, Sources, Path], Task]] = {
    "derain": RainTask,
    "dehaze": HazeTask,
    "detect": DetectorTask,
    "gate": GaugeTask,
    "view": ViewTask,
}


def train_model(
    recipe: Recipe,
    sources: Sources,
    output_path: Path,
    *,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    worker_count: int | None = None,
    checkpoint_interval_sec: float = 60,
    extra_inputs: Sequence[Path] = (),
    deployed_settings: Settings | None = None,
) -> None:
    """Train and write `output_path`. The checkpoint and TensorBoard logs go to the `.run` directory beside it.

    A detector is then compared with the `detector_model` of `deployed_settings`, under those settings.
    """
    _check_recipe(recipe)
    if output_path.suffix != ".safetensors":
        raise ConfigurationError(f"--output: the file name must end in .safetensors, not {output_path}")
    checkpoint_path = get_checkpoint_path(output_path)
    run_directory = checkpoint_path.parent
    has_checkpoint = checkpoint_path.exists()
    if has_checkpoint and not (resume or force):
        raise ConfigurationError(
            f"{run_directory} holds a checkpoint; pass --resume to continue, or --force to restart"
        )
    with distributed.join_process_group(resolve_device(device)) as rank_device, ExitStack() as stack:
        cache_directory = run_directory / f"frames-{distributed.get_rank()}"
        inputs = [*sources.list_paths(), *_list_recipe_inputs(recipe), *extra_inputs]
        inputs += list_dataset_entries(sources.data) if sources.data else ()
        can_replace = force or (resume and has_checkpoint)
        check_outputs([output_path], can_replace, inputs)
        check_directory_holds_no_input(run_directory, inputs)
        if distributed.get_rank() == 0:
            stack.enter_context(reserve_outputs([output_path], can_replace, ()))
        if not resume:
            shutil.rmtree(cache_directory, ignore_errors=True)
        torch.manual_seed(recipe.seed)
        task = TASKS_BY_STAGE[DESCRIPTORS[recipe.model].stage](recipe, rank_device, sources, cache_directory)
        if resume and has_checkpoint and task.network_options.get("two_frame"):
            # The streak checkpoints of version 0.1.0 hold one-frame networks.
            saved_state = read_checkpoint(checkpoint_path)["parts"]["network"]
            task.network_options["two_frame"] = has_two_frame_layers(saved_state)
        network = build_initial_network(task)
        if not resume:
            checkpoint_path.unlink(missing_ok=True)
        if worker_count is None:
            worker_count = 8 if rank_device.type == "cuda" else 0
        trainer = Trainer(task, network, run_directory)
        trained_network = trainer.train_network(worker_count, checkpoint_interval_sec)
        if distributed.get_rank() == 0:
            recipe_json = recipe.model_dump_json(exclude={"start_from", "vgg"})
            _finalize_weights(task, trained_network).write_file(
                output_path, steps=str(trainer.step), recipe=recipe_json
            )
            log.info("wrote %s after %d steps in %.1f minutes", output_path, trainer.step, trainer.elapsed_sec / 60)
            if isinstance(task, DetectorTask) and deployed_settings:
                print_detector_report(task.original_images, task.class_names, deployed_settings, output_path)
        shutil.rmtree(cache_directory, ignore_errors=True)


def _check_recipe(recipe: Recipe) -> None:
    if recipe.model not in DESCRIPTORS:
        raise ConfigurationError(f"model: {recipe.model} is not one of {', '.join(DESCRIPTORS)}")
    if recipe.int8 and "int8" not in DESCRIPTORS[recipe.model].precisions:
        raise ConfigurationError(f"int8: only the streak models run in INT8, not {recipe.model}")
    if recipe.blend and recipe.start_from == "scratch":
        raise ConfigurationError(f"blend: {recipe.blend} requires initial weights, but start_from is 'scratch'")


def _list_recipe_inputs(recipe: Recipe) -> list[Path]:
    return [get_weights_path(recipe.model if recipe.start_from == "shipped" else recipe.start_from), Path(recipe.vgg)]


def _finalize_weights(task: Task, network: nn.Module) -> Weights:
    """Apply the recipe's `blend` and `int8` to `network` in place, and return its weights."""
    recipe = task.recipe
    if recipe.blend:
        update_ema(network, build_initial_network(task), recipe.blend)
    calibration = {}
    if recipe.int8:
        batches = task.generate_fixed_batches(validation=False, max_crops=MAX_CALIBRATION_CROPS)
        calibration = calibrate_int8(network, [inputs.split(3, 1) for inputs, _ in batches])
    return Weights(recipe.model, network.state_dict(), task.network_options, calibration)
