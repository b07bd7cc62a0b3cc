"""Training hyperparameters. `recipes/` holds the defaults of each model and the papers' recipes."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.options import CommaSeparated, Options, read_yaml

RECIPES_DIRECTORY = Path(__file__).with_name("recipes")
BUDGET_FIELDS = ("steps", "minutes", "epochs")
# The fields that may change on --resume.
MUTABLE_FIELDS = {*BUDGET_FIELDS, "blend", "cuda_graph"}
LossTerm = Literal[
    "log-mse", "mse", "smooth-l1", "perceptual", "tv", "ms-ssim", "adversarial", "local", "worst", "gain"
]


class Recipe(Options):
    # The field names are flags, and keys in recipe files and checkpoints, so they cannot change.
    model: str = Field(description="the architecture")
    network: dict[str, Any] = Field(default={}, description="options of the architecture, such as {pyramid: false}")
    loss: dict[LossTerm, float] = Field(default={}, description="a restorer's loss terms and their weights")
    start_from: str = Field(default="shipped", description="`shipped`, `scratch` or a weights file")
    steps: int = Field(default=0, ge=0, description="budget in optimiser steps")
    minutes: float = Field(default=0, ge=0, description="budget in minutes; the first budget reached ends the run")
    epochs: int = Field(default=0, ge=0, description="budget in passes over the images, when steps and minutes are 0")
    crops: int = Field(default=1, ge=1, description="crops per image per epoch")
    batch: int = Field(default=8, ge=1, description="batch size per rank")
    patch: int = Field(default=128, ge=32, multiple_of=32, description="side of the training crops, in pixels")
    patch_width: int = Field(default=0, ge=0, multiple_of=32, description="width of the crops, if it is not --patch")
    pair_share: float = Field(
        default=0.125, ge=0, le=1, description="fraction of a batch taken from --pairs, when --clear is also set"
    )
    paste_share: float = Field(
        default=0, ge=0, le=1, description="fraction of the detector's images that get objects pasted from other images"
    )
    rehearsal: float = Field(
        default=0,
        ge=0,
        description="weight of the loss that keeps the detector's other ships and classes; 0 drops them",
    )
    class_learning_rate: float = Field(
        default=0, ge=0, description="peak learning rate of the detector's class branches, if it is not --learning-rate"
    )
    optimiser: Literal["muon", "adam"] = Field(default="muon", description="Muon on hidden kernels, or Adam throughout")
    learning_rate: float = Field(default=3e-4, gt=0, description="peak learning rate")
    weight_decay: float = Field(default=0, ge=0, description="decoupled weight decay of the kernels that Adam trains")
    max_gradient_norm: float = Field(default=1, gt=0, description="the gradient is clipped to this norm")
    train_batch_norm: bool = Field(default=False, description="update batch-norm statistics when fine-tuning")
    schedule: Literal["trapezoid", "constant"] = Field(
        default="trapezoid", description="learning rate: `trapezoid` (warm up, hold, decay to zero) or `constant`"
    )
    freeze: Annotated[tuple[str, ...], CommaSeparated] = Field(
        default=(), description="modules whose weights are not trained"
    )
    blend: float = Field(default=0, ge=0, lt=1, description="fraction of the initial weights blended into the result")
    vgg: str = Field(default="timm/vgg16.tv_in1k", description="VGG16 for the perceptual term: a hub name or a file")
    int8: bool = Field(default=False, description="calibrate for INT8 on CPUs after training (streak models only)")
    cuda_graph: bool = Field(default=True, description="capture the step in a CUDA graph, on a single GPU")
    seed: int = Field(default=0, ge=0, description="seed of the initial weights and of every batch")

    @property
    def crop_size(self) -> tuple[int, int]:
        return self.patch, self.patch_width or self.patch


def load_recipe(name: str, resumed_values: dict[str, Any] | None = None, **overrides: Any) -> Recipe:
    """Load the recipe of a model name, a shipped recipe name or a YAML path, and apply `overrides`.

    A checkpoint's `resumed_values` replace a shipped recipe's, which may have changed since the run began.
    """
    shipped_paths = {path.stem: path for path in sorted(RECIPES_DIRECTORY.glob("*.yaml"))}
    if name not in shipped_paths and not Path(name).is_file():
        raise ConfigurationError(f"{name}: no such recipe file, nor one of {', '.join(shipped_paths)}")
    values = read_yaml(shipped_paths.get(name, Path(name)))
    if resumed_values and name in shipped_paths and resumed_values["model"] == values["model"]:
        values = {key: value for key, value in values.items() if key in MUTABLE_FIELDS} | resumed_values
    if overrides.keys() & BUDGET_FIELDS:  # a new budget replaces all of the recipe's
        values |= dict.fromkeys(BUDGET_FIELDS, 0)
    recipe = Recipe(**values | overrides)
    if not (recipe.steps or recipe.minutes or recipe.epochs):
        raise ConfigurationError("steps, minutes and epochs are all 0; set at least one as the training budget")
    return recipe
