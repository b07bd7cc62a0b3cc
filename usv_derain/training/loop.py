"""The training loop, shared by all tasks."""

import copy
import itertools
import logging
import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter

from usv_derain.core.errors import ConfigurationError, WeightsError
from usv_derain.core.progress import create_progress_bar
from usv_derain.training import distributed
from usv_derain.training.checkpoint import CHECKPOINT_FILE_NAME, load_checkpoint, save_checkpoint
from usv_derain.training.optimizers import build_optimizers
from usv_derain.training.step import TrainingStep
from usv_derain.training.task import Batch, Task

log = logging.getLogger(__name__)

# Validation runs at the start, and at the end of each of this many equal intervals of the budget.
VALIDATION_INTERVAL_COUNT = 5


class SeededBatches(Dataset[Batch]):
    """Batches by step. Each depends only on the seed, the rank and the step, so a resumed run gets the same ones."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def __getitem__(self, step: int) -> Batch:
        return self.task.sample_crops(self.make_rng(step))

    def make_rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.task.recipe.seed, distributed.get_rank(), step])


class Trainer:
    """Train `network` on `task`, starting from the checkpoint in `run_directory` if there is one."""

    def __init__(self, task: Task, network: nn.Module, run_directory: Path) -> None:
        self.task, self.recipe, self.run_directory = task, task.recipe, run_directory
        self.checkpoint_path = run_directory / CHECKPOINT_FILE_NAME
        self.network = network.to(task.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema_network = copy.deepcopy(self.network).eval()
        self._freeze_modules()
        self.optimizers = build_optimizers(self.network, self.recipe)
        self.peak_learning_rates = [optimizer.param_groups[0]["lr"] for optimizer in self.optimizers]
        # These keys are stored in checkpoints, so they cannot change.
        self.checkpoint_parts = {"network": self.network, "average": self.ema_network, **task.checkpoint_parts}
        self.checkpoint_parts |= {f"optimiser{index}": optimizer for index, optimizer in enumerate(self.optimizers)}
        self.step, self.elapsed_sec = 0, 0.0
        if self.checkpoint_path.exists():
            self.step, self.elapsed_sec = load_checkpoint(self.checkpoint_path, self.recipe, self.checkpoint_parts)
            log.info("resumed at step %d", self.step)
        self.training_step = TrainingStep(task, self.network, self.ema_network, self.optimizers)
        max_step = distributed.all_reduce_max(self.step, task.device)
        if max_step != self.step:
            raise WeightsError(
                f"{self.checkpoint_path} must be the same on every machine "
                f"(this rank: step {self.step}, another rank: step {max_step:.0f})"
            )

    def train_network(self, worker_count: int, checkpoint_interval_sec: float) -> nn.Module:
        """Train until the budget is reached, and return the exponential moving average (EMA) of the network."""
        batches = SeededBatches(self.task)
        loader = DataLoader(batches, batch_size=None, sampler=itertools.count(self.step), num_workers=worker_count)
        is_main_rank = distributed.get_rank() == 0
        writer = SummaryWriter(str(self.run_directory), purge_step=self.step + 1) if is_main_rank else None
        last_checkpoint_sec, last_validation_index = self.elapsed_sec, -1
        with create_progress_bar(is_main_rank) as progress_bar:
            bar_id = progress_bar.add_task(self.recipe.model, total=100)
            start_time = time.monotonic() - self.elapsed_sec
            for batch in loader:
                progress = distributed.all_reduce_max(self._compute_progress(), self.task.device)
                validation_index = int(progress * VALIDATION_INTERVAL_COUNT)
                if writer and validation_index > last_validation_index:
                    last_validation_index = validation_index
                    self._log_validation_metrics(writer)
                if progress >= 1:
                    break
                torch.manual_seed(int(batches.make_rng(self.step).integers(2**62)))
                loss = self._run_step(batch, progress)
                self.step, self.elapsed_sec = self.step + 1, time.monotonic() - start_time
                description = f"{self.recipe.model}, loss {loss:.4f}"
                progress_bar.update(bar_id, completed=100 * progress, description=description)
                if writer:
                    writer.add_scalar("loss", loss, self.step)
                    if self.elapsed_sec - last_checkpoint_sec >= checkpoint_interval_sec:
                        self._save_checkpoint()
                        last_checkpoint_sec = self.elapsed_sec
            progress_bar.update(bar_id, completed=100)
        if writer:
            self._save_checkpoint()
            writer.close()
        return self.ema_network

    def _freeze_modules(self) -> None:
        self.network.train()
        modules = dict(self.network.named_modules())
        for name in self.recipe.freeze:
            if name not in modules:
                raise ConfigurationError(f"freeze: {self.recipe.model} has no module {name!r}")
            modules[name].requires_grad_(False).eval()
        if self.recipe.start_from != "scratch" and not self.recipe.train_batch_norm:
            # A few small batches must not replace batch-norm statistics from a full training run.
            for module in modules.values():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()

    def _compute_progress(self) -> float:
        """Return the fraction of the budget used: the larger of the step fraction and the time fraction."""
        recipe = self.recipe
        max_steps = recipe.steps
        if not (max_steps or recipe.minutes):
            sample_count = recipe.epochs * recipe.crops * self.task.training_image_count
            max_steps = math.ceil(sample_count / (recipe.batch * distributed.get_world_size()))
        return max(self.step / (max_steps or math.inf), self.elapsed_sec / (60 * recipe.minutes or math.inf))

    def _run_step(self, batch: Batch, progress: float) -> float:
        """Run one optimiser step, and return the loss."""
        inputs, targets = self.task.prepare_batch(batch)
        warmup_factor, decay_factor = 0.05 + progress / 0.04, (1 - progress) / 0.7
        schedule_factor = 1 if self.recipe.schedule == "constant" else min(1, warmup_factor, decay_factor)
        learning_rates = [peak * schedule_factor for peak in self.peak_learning_rates]
        ema_weight = max(0.005, 9 / (self.step + 9))
        loss, gradient_norm = self.training_step.run_batch(inputs, targets, learning_rates, ema_weight)
        if not math.isfinite(gradient_norm):
            raise ConfigurationError(
                f"training diverged at step {self.step}; lower learning_rate (current: {self.recipe.learning_rate})"
            )
        return loss

    @torch.no_grad()
    def _log_validation_metrics(self, writer: SummaryWriter) -> None:
        for name, value in self.task.compute_validation_metrics(self.ema_network).items():
            writer.add_scalar(f"validation/{name}", value, self.step)
            log.info("step %d: validation %s %.3f", self.step, name, value)

    def _save_checkpoint(self) -> None:
        save_checkpoint(self.checkpoint_path, self.recipe, self.checkpoint_parts, self.step, self.elapsed_sec)
