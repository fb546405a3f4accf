"""The optimisation loop of one stage."""

import contextlib
import logging
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import LambdaLR

from pura.config import Stage, Train
from pura.errors import PuraError
from pura.models.trainable import is_trained
from pura.progress import progress
from pura.records import Record
from pura_train.actors.base import Actor, Outcome
from pura_train.best_weights import BestWeights
from pura_train.board import Board, LogPaths
from pura_train.cpu_speed import strided_depthwise_in_float32
from pura_train.data.sampler import Sample, Sampler
from pura_train.distributed import World
from pura_train.epoch_weights import EpochWeights
from pura_train.loader import Batching, load_batches
from pura_train.resume import Stateful, restore_progress, save_progress

log = logging.getLogger(__name__)
_REPORT_STEPS = 20
_WARMUP_FRACTION = 0.02


def lr_factor(stage: Stage, step: int, steps_per_epoch: int) -> float:
    """The learning rate at a step, as a fraction of the stage's."""
    if stage.schedule == "step":
        return 0.1 if step >= stage.drop_after_epoch * steps_per_epoch else 1.0
    progress = (step + 0.5) / (stage.epochs * steps_per_epoch)
    return min(progress / _WARMUP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)


@dataclass
class Trainer:
    """Trains one stage: its steps, its validation after each epoch, and its progress file."""

    name: str
    actor: Actor
    optimizer: torch.optim.Optimizer
    training: Sampler
    validation: Sampler | None
    config: Train
    stage: Stage
    world: World
    best: BestWeights | None = None  # in the process that writes
    far_frames: Sampler | None = None
    epoch_weights: EpochWeights | None = None

    def __post_init__(self) -> None:
        self.batching = Batching(self.stage, self.world)
        self.steps_per_epoch = max(self.stage.samples_per_epoch // self.stage.batch_size, 1)
        self.total_steps = self.stage.epochs * self.steps_per_epoch
        self.workers = min(self.config.workers, (os.cpu_count() or 1) - 1)
        self.scaler = torch.amp.GradScaler(self.world.device.type, enabled=self.config.precision == "float16")
        self.rates = [group["lr"] for group in self.optimizer.param_groups]
        self.parameters = [value for group in self.optimizer.param_groups for value in group["params"]]

    def run(self, progress_file: Path, logs: LogPaths, record: Record) -> bool:
        """Trains from where `progress_file` left off. Returns whether any step was left to take."""
        parts: dict[str, Stateful] = {"network": self.actor.network, "optimizer": self.optimizer}
        if self.scaler.is_enabled():
            parts["scaler"] = self.scaler
        if self.best:
            parts["best"] = self.best
        done = restore_progress(progress_file, record, parts, self.stage)
        total = self.total_steps
        if done:
            log.info("%s: %d of %d steps are already done", self.name, done, total)
        schedule = self._schedule(done)
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._explaining_full_memory())
            model = stack.enter_context(self._training_model())
            board = None
            if self.world.is_writer:
                board = stack.enter_context(contextlib.closing(Board(logs, self.name, self.steps_per_epoch, done)))
            bar = stack.enter_context(
                progress(desc=self.name, initial=done, total=total, unit="step", disable=not board)
            )
            if not done:
                self._validate(self.far_frames, self.config.far_frames, "far frames", 0, board)
                self._track(0, board)
            batches = load_batches(self.training, self.batching.indices(range(done, total)), self.workers, self.world)
            recent = []
            for step in range(done + 1, total + 1):
                batch, outcome = self._step(model, batches, step - 1)
                recent.append(_measures(outcome))
                bar.update()
                epoch_ends = step % self.steps_per_epoch == 0
                if step % _REPORT_STEPS == 0 or epoch_ends:
                    means = self._means(recent)
                    recent = []
                    bar.set_postfix(means, refresh=False)
                    if board:
                        board.scalars("train", means | {"lr": self.optimizer.param_groups[0]["lr"]}, step)
                schedule.step()
                if epoch_ends:
                    self._end_epoch(step, batch, outcome, board)
                if board and (epoch_ends or step % self.config.checkpoint_steps == 0):
                    save_progress(progress_file, record, step, parts)
        if self.best:
            self.best.restore()
        return done < total

    @contextlib.contextmanager
    def _explaining_full_memory(self) -> Iterator[None]:
        try:
            yield
        except torch.cuda.OutOfMemoryError:
            size = min(self.stage.micro_batch, self.batching.per_rank)
            key = f"train.{self.name.replace(' ', '')}.micro_batch"
            fix = f"add --set {key}={max(size // 2, 1)}, which keeps the batch size"
            raise PuraError(f"{self.name}: the GPU has no room for {size} samples at once; {fix}") from None

    def _end_epoch(self, step: int, batch: Sample, outcome: Outcome, board: Board | None) -> None:
        if board:
            board.images("train", batch, outcome.boxes, step)
        self._validate(self.validation, self.config.validation_samples, "validation", step, board)
        self._validate(self.far_frames, self.config.far_frames, "far frames", step, board)
        self._track(step, board)
        if self.epoch_weights and self.world.is_writer:
            self.epoch_weights.save(step // self.steps_per_epoch, step)

    def _track(self, step: int, board: Board | None) -> None:
        if self.best and board:
            epoch = step // self.steps_per_epoch
            success = self.best.consider(epoch)
            board.scalars("validation", {"success": success}, step)
            log.info("%s, epoch %d, tracking: success %.1f", self.name, epoch, 100 * success)

    def _start_training(self) -> None:
        self.actor.train()
        for name, layer in self.actor.network.named_modules():
            is_frozen = self.config.frozen_statistics or not is_trained(f"{name}.weight", self.config.parameters)
            if is_frozen and isinstance(layer, nn.BatchNorm2d):
                layer.eval()

    def _schedule(self, done: int) -> LambdaLR:
        """A function of the step alone, so the progress file need not hold it."""
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["initial_lr"] = rate
        return LambdaLR(self.optimizer, lambda step: lr_factor(self.stage, done + step, self.steps_per_epoch))

    @contextlib.contextmanager
    def _training_model(self) -> Iterator[nn.Module]:
        """The actor with only this stage's parameters trainable, shared among the ranks."""
        trained = set(self.parameters)
        resting = [value for value in self.actor.parameters() if value.requires_grad and value not in trained]
        for value in resting:
            value.requires_grad_(False)
        self._start_training()
        yield DistributedDataParallel(self.actor) if self.world.size > 1 else self.actor
        for value in resting:
            value.requires_grad_(True)

    def _step(self, model: nn.Module, batches: Iterator[Sample], step: int) -> tuple[Sample, Outcome]:
        self.actor.network.encoder.begin_epoch(step // self.steps_per_epoch + 1)
        for part in range(self.batching.passes):
            batch = next(batches)
            self._seed(step, part)
            more_follow = part + 1 < self.batching.passes
            delays_sync = more_follow and isinstance(model, DistributedDataParallel)
            with model.no_sync() if delays_sync else contextlib.nullcontext():  # type: ignore[operator]
                outcome = self._act(model, batch)
                self.scaler.scale(outcome.loss * len(batch.box) / self.batching.per_rank).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.parameters, self.config.grad_clip)
        if not self.scaler.is_enabled() and not norm.isfinite():
            raise PuraError(f"{self.name}: the gradient is not finite at step {step + 1}; lower the learning rate")
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return batch, outcome

    @torch.no_grad()
    def _validate(self, sampler: Sampler | None, samples: int, title: str, step: int, board: Board | None) -> None:
        if sampler is None or not samples:
            return
        self.actor.eval()
        steps = range(math.ceil(samples / self.stage.batch_size))
        measures = []
        for index, batch in enumerate(load_batches(sampler, self.batching.indices(steps), self.workers, self.world)):
            self._seed(0, index)
            outcome = self._act(self.actor, batch)
            measures.append(_measures(outcome))
        means = self._means(measures)
        self._start_training()
        if board:
            board.scalars(title, means, step)
            board.images(title, batch, outcome.boxes, step)
            shown = ", ".join(f"{name} {value:.3f}" for name, value in means.items())
            log.info("%s, epoch %d, %s: %s", self.name, step // self.steps_per_epoch, title, shown)

    def _act(self, model: nn.Module, batch: Sample) -> Outcome:
        precision = self.config.precision
        if precision == "float32":
            return model(batch)
        with torch.autocast(self.world.device.type, getattr(torch, precision)), strided_depthwise_in_float32(model):
            return model(batch)

    def _seed(self, step: int, part: int) -> None:
        """Randomness by step number, so that a checkpoint needs no generator state."""
        entropy = np.random.SeedSequence([self.config.seed, step, part, self.world.rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))

    def _means(self, measures: list[dict[str, Tensor]]) -> dict[str, float]:
        stacked = torch.stack([torch.stack(list(row.values())) for row in measures])
        return dict(zip(measures[0], self.world.mean(stacked.mean(0)).tolist(), strict=True))


def _measures(outcome: Outcome) -> dict[str, Tensor]:
    return {name: value.detach().float() for name, value in ({"loss": outcome.loss} | outcome.measures).items()}
