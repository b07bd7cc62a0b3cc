"""Data-parallel training on several devices or machines, launched by `torchrun`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import nn


@contextmanager
def join_process_group(device_type: str) -> Iterator[torch.device]:
    """Join the process group, if `torchrun` started one, and yield this rank's device."""
    device = torch.device(device_type)
    if "WORLD_SIZE" not in os.environ:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def get_rank() -> int:
    return int(os.environ.get("RANK", 0))


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def all_reduce_max(value: float, device: torch.device) -> float:
    """Return the maximum of `value` over all ranks, so that every rank takes the same branch."""
    if get_world_size() == 1:
        return value
    tensor = torch.tensor(value, dtype=torch.float64, device=device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return tensor.item()


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    # Not DistributedDataParallel: a GAN's discriminator runs several times per step, and these networks are small.
    if get_world_size() == 1:
        return
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    flat_gradients = torch.cat([gradient.flatten() for gradient in gradients]) / get_world_size()
    dist.all_reduce(flat_gradients)
    means = flat_gradients.split([gradient.numel() for gradient in gradients])
    for gradient, mean in zip(gradients, means, strict=True):
        gradient.copy_(mean.view(gradient.shape))
