"""One optimiser step: forward, backward, update and EMA. On CUDA it is captured in a graph."""

import logging

import torch
from torch import Tensor, nn

from usv_derain.training import distributed
from usv_derain.training.task import Task

log = logging.getLogger(__name__)

# Eager steps before the capture, which create the optimisers' state and select the cuDNN algorithms.
EAGER_STEP_COUNT = 3
# These terms copy from the host or run an optimiser of their own.
UNCAPTURABLE_LOSS_TERMS = {"ms-ssim", "adversarial"}


class TrainingStep:
    """Construct after loading a checkpoint, which replaces the optimisers' parameter groups."""

    def __init__(
        self, task: Task, network: nn.Module, ema_network: nn.Module, optimizers: list[torch.optim.Optimizer]
    ) -> None:
        self.task, self.network, self.ema_network, self.optimizers = task, network, ema_network, optimizers
        is_cuda = task.device.type == "cuda"
        self.uses_bfloat16 = supports_bfloat16(task.device.type)
        self.uses_graph = (
            is_cuda
            and task.recipe.cuda_graph
            and distributed.get_world_size() == 1
            and not UNCAPTURABLE_LOSS_TERMS & task.recipe.loss.keys()
        )
        # A graph reads fixed addresses, so the values that change between steps are tensors, updated in place.
        self.ema_weight = torch.zeros((), device=task.device)
        self.learning_rates = [torch.zeros((), device=task.device) for _ in optimizers]
        for optimizer, learning_rate in zip(optimizers, self.learning_rates, strict=True):
            for group in optimizer.param_groups:
                group.update(lr=learning_rate, capturable=is_cuda)
            for state in optimizer.state.values():
                if "step" in state:
                    state["step"] = state["step"].to(task.device)
        self.stream = torch.cuda.Stream() if self.uses_graph else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.eager_step_count = 0

    def run_batch(self, inputs: Tensor, targets: Tensor, learning_rates: list[float], ema_weight: float) -> list[float]:
        """Train on one batch, and return the loss and the gradient norm."""
        self.ema_weight.fill_(ema_weight)
        for tensor, learning_rate in zip(self.learning_rates, learning_rates, strict=True):
            tensor.fill_(learning_rate)
        if self.stream is None:
            return self._update_network(inputs, targets).tolist()
        if self.eager_step_count < EAGER_STEP_COUNT:
            self.eager_step_count += 1
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                return self._update_network(inputs, targets).tolist()  # synchronises the stream
        if self.graph is None:
            self.static_inputs, self.static_targets = inputs.clone(), targets.clone()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.static_result = self._update_network(self.static_inputs, self.static_targets)
            log.info("captured the step in a CUDA graph")
        self.static_inputs.copy_(inputs)
        self.static_targets.copy_(targets)
        self.graph.replay()
        return self.static_result.tolist()

    def _update_network(self, inputs: Tensor, targets: Tensor) -> Tensor:
        self.network.zero_grad()
        with torch.autocast(self.task.device.type, torch.bfloat16, enabled=self.uses_bfloat16, cache_enabled=False):
            loss = self.task.compute_loss(self.network, inputs, targets)
        loss.backward()
        distributed.average_gradients(self.network.parameters())
        gradient_norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.task.recipe.max_gradient_norm)
        for optimizer in self.optimizers:
            optimizer.step()
        update_ema(self.ema_network, self.network, self.ema_weight)
        return torch.stack([loss.detach().float(), gradient_norm])


def update_ema(ema_network: nn.Module, network: nn.Module, weight: float | Tensor) -> None:
    """Set each floating-point tensor of `ema_network` to `(1 - weight) * ema_network + weight * network`."""
    for ema_tensor, tensor in zip(ema_network.state_dict().values(), network.state_dict().values(), strict=True):
        if ema_tensor.is_floating_point():
            ema_tensor.lerp_(tensor.to(ema_tensor.device), weight)


def supports_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())
