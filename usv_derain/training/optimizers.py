"""Adam, or Muon for hidden kernels with Adam for the other parameters."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from usv_derain.training.recipe import Recipe

# The detection head's class branches, but not the `cv3` of a block in the neck.
CLASS_BRANCH_KEY = re.compile(r"model\.\d+\.cv3\.\d+\.")


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised updates.

    `torch.optim.Muon` does not accept convolution kernels, and computes in bfloat16, which most CPUs emulate.
    """

    def __init__(self, kernels: Iterable[nn.Parameter], learning_rate: float) -> None:
        super().__init__(kernels, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        kernels_by_shape: dict[torch.Size, list[Any]] = {}
        for kernel in group["params"]:
            kernels_by_shape.setdefault(kernel.shape, []).append(kernel)
        for shape, kernels in kernels_by_shape.items():
            gradient = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            # The stacked momentum of all kernels of one shape is stored under the first of them.
            state = self.state[kernels[0]]
            if "momentum" not in state:
                state["momentum"] = torch.zeros_like(gradient)
            state["momentum"].mul_(0.95).add_(gradient)  # in place, for graph capture
            updates = orthogonalize(gradient + 0.95 * state["momentum"]).reshape(-1, *shape)
            torch._foreach_mul_(kernels, 1 - 0.02 * group["lr"])  # weight decay
            updates = updates * (-0.2 * max(gradient.shape[1:]) ** 0.5 * group["lr"])
            torch._foreach_add_(kernels, updates.unbind())


def orthogonalize(matrices: Tensor) -> Tensor:
    """Run five Newton-Schulz iterations, which bring every singular value near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if is_tall else x


def build_optimizers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    trainable = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    class_optimizers = []
    # A new class starts from nothing, so at the rate that suits the trained layers it would take hours to learn.
    if recipe.class_learning_rate and (class_names := [name for name in trainable if CLASS_BRANCH_KEY.match(name)]):
        class_optimizers.append(_build_adam(list(map(trainable.pop, class_names)), recipe.class_learning_rate, 0.99, 0))
    if recipe.optimiser == "adam":
        adam = _build_adam(list(trainable.values()), recipe.learning_rate, 0.999, recipe.weight_decay)
        return [adam, *class_optimizers]
    hidden_kernels = {
        name: parameter
        for name, parameter in trainable.items()
        if parameter.dim() == 4 and min(parameter.shape[:2]) > 6 and "head" not in name
    }
    other_parameters = [parameter for name, parameter in trainable.items() if name not in hidden_kernels]
    return [
        Muon(hidden_kernels.values(), recipe.learning_rate),
        _build_adam(other_parameters, recipe.learning_rate / 2, 0.99, recipe.weight_decay),
        *class_optimizers,
    ]


def _build_adam(
    parameters: list[nn.Parameter], learning_rate: float, beta2: float, weight_decay: float
) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [{"params": parameters}]  # the layout of released checkpoints
    if weight_decay:
        groups = [
            {"params": [parameter for parameter in parameters if parameter.dim() > 1], "weight_decay": weight_decay},
            {"params": [parameter for parameter in parameters if parameter.dim() <= 1]},
        ]
    return torch.optim.AdamW(groups, learning_rate, betas=(0.9, beta2), weight_decay=0)
