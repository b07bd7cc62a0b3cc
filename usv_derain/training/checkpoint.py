"""Checkpoints: the complete state of a training run in one file, replaced atomically."""

import pickle
from pathlib import Path
from typing import Any

import torch

from usv_derain.core.errors import ConfigurationError, WeightsError
from usv_derain.core.output_files import atomic_write
from usv_derain.training.recipe import MUTABLE_FIELDS, Recipe

FORMAT_VERSION = 1
CHECKPOINT_FILE_NAME = "checkpoint.pt"


def get_checkpoint_path(output_path: Path) -> Path:
    return output_path.with_suffix(".run") / CHECKPOINT_FILE_NAME


def save_checkpoint(path: Path, recipe: Recipe, parts: dict[str, Any], step: int, elapsed_sec: float) -> None:
    """Write a checkpoint. `parts` holds the modules and optimisers by name."""
    content = {
        "format_version": FORMAT_VERSION,
        "recipe": recipe.model_dump(exclude=MUTABLE_FIELDS),
        "step": step,
        "seconds": elapsed_sec,
        "parts": {name: part.state_dict() for name, part in parts.items()},
    }
    with atomic_write(path) as temp_path:
        torch.save(content, temp_path)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        cause = str(error).partition("\n")[0] or "it is empty or truncated"
        raise WeightsError(f"{path}: not a readable checkpoint ({cause})") from None
    if content["format_version"] > FORMAT_VERSION:
        raise WeightsError(f"{path}: checkpoint format {content['format_version']} needs a newer usv_derain")
    return content


def load_checkpoint(path: Path, recipe: Recipe, parts: dict[str, Any]) -> tuple[int, float]:
    """Restore `parts` in place, and return the step count and the elapsed seconds."""
    content = read_checkpoint(path)
    for name, saved_value in content["recipe"].items():
        if getattr(recipe, name) != saved_value:
            raise ConfigurationError(
                f"{path}: {name} cannot be changed on --resume (checkpoint: {saved_value!r}, requested: "
                f"{getattr(recipe, name)!r}); only steps, minutes, epochs, blend and cuda_graph can"
            )
    for name, part in parts.items():
        part.load_state_dict(content["parts"][name])
    return content["step"], content["seconds"]
