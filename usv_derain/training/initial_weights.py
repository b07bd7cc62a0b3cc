"""The network that a run starts from."""

import logging
import re

import torch
from torch import Tensor, nn

from usv_derain.core.class_names import find_equivalent_class, is_buoy_name, is_vessel_name
from usv_derain.core.errors import ConfigurationError, WeightsError
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.weights_file import Weights, read_weights
from usv_derain.training.recipe import Recipe
from usv_derain.training.task import Task

log = logging.getLogger(__name__)

# The last convolution of each class branch, which has one row per class.
CLASS_HEAD_KEY = re.compile(r".*\.cv3\.\d+\.2\.(weight|bias)")
# A score of 0.004 everywhere: near enough to a detection that a short run can reach one.
NEW_CLASS_LOGIT = -5.5


def read_initial_weights(recipe: Recipe) -> Weights:
    weights = read_weights(recipe.model if recipe.start_from == "shipped" else recipe.start_from)
    if weights.architecture != recipe.model:
        raise WeightsError(f"start_from: {weights.origin} is a {weights.architecture} model, not {recipe.model}")
    return weights


def build_initial_network(task: Task) -> nn.Module:
    """Build the recipe's network, and load the weights that `start_from` names."""
    recipe = task.recipe
    torch.manual_seed(recipe.seed)  # `blend` builds the same network again
    try:
        network = DESCRIPTORS[recipe.model].build(**task.network_options)
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"network: {recipe.network} is invalid for {recipe.model} ({error})") from None
    if recipe.start_from == "scratch":
        return network
    weights = read_initial_weights(recipe)
    state, loaded_state = network.state_dict(), dict(weights.state)
    if "names" in task.network_options:
        loaded_state |= _map_class_rows(weights, state, task.network_options["names"])
    # Other network options change the shapes of a few tensors, which keep their random initialisation.
    shapes = {key: value.shape for key, value in state.items()}
    matching_state = {key: value for key, value in loaded_state.items() if shapes.get(key) == value.shape}
    network.load_state_dict(matching_state, strict=False)
    log.info("starting from %s (%d of %d tensors)", weights.origin, len(matching_state), len(shapes))
    return network


def _map_class_rows(weights: Weights, state: dict[str, Tensor], class_names: list[str]) -> dict[str, Tensor]:
    """Return the class heads of `state`, with the row of `weights` for each class that it has, or has a kind of."""
    heads = {key: value.clone() for key, value in state.items() if CLASS_HEAD_KEY.fullmatch(key)}
    for row, name in enumerate(class_names):
        generic_name = "ship" if is_vessel_name(name) else "buoy" if is_buoy_name(name) else name
        sources = (find_equivalent_class(each, weights.class_names) for each in (name, generic_name))
        source_name = next(filter(None, sources), None)
        for key, head in heads.items():
            if source_name and head.shape[1:] == weights.state[key].shape[1:]:
                head[row] = weights.state[key][weights.class_names.index(source_name)]
            elif not source_name:
                head[row] = NEW_CLASS_LOGIT if key.endswith("bias") else 0
    return heads
