"""Wires data, network, actor and optimiser for the two stages."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pura.config import Config, Stage
from pura.data.tree import Entry
from pura.devices import provenance
from pura.errors import PuraError
from pura.models.checkpoint import load_weights, read_record_of, save_weights
from pura.models.network import Network
from pura.models.pretrained_vit import is_hub_name
from pura.parameter.pura import trained_checkpoint
from pura.records import file_digest
from pura_train.actors.base import Actor
from pura_train.actors.box import BoxActor
from pura_train.actors.score import OneBoxActor, ScoreActor
from pura_train.best_weights import BestWeights
from pura_train.data.far_frames import far_frame_sampler
from pura_train.data.items import SequenceItem
from pura_train.data.sampler import Sampler
from pura_train.data.sources import fingerprint, gather, sequences_in
from pura_train.distributed import World
from pura_train.low_rank import add_low_rank, merge_low_rank
from pura_train.resume import read_progress
from pura_train.starting_weights import load_starting_weights
from pura_train.trainer import Trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    config: Config
    name: str
    data: Entry
    save_dir: Path
    stages: tuple[int, ...] = (1, 2)
    dataset: str | None = None


def run(settings: Settings, world: World) -> Network:
    """Train the chosen stages, each from where it stopped, and write each one's weights."""
    config = settings.config
    training, validation = gather(settings.data, config.data, settings.dataset, bool(config.train.tracked_frames))
    held_back = [item.sequence for pool in validation for item in pool.items if isinstance(item, SequenceItem)]
    data, trained_on = fingerprint(training), {one.name: one.labels.fingerprint() for one in sequences_in(training)}
    for number in settings.stages:
        torch.manual_seed(config.train.seed)
        network, weights = Network(config.model), trained_checkpoint(settings.name, settings.save_dir, number)
        progress_file = weights.with_suffix(".resume")
        if number == 1 and not progress_file.exists() and _stage_two_began_from(weights, settings):
            log.info("stage 1 is finished: stage 2 began from %s", weights)
            continue
        stage = config.train.stage1 if number == 1 else config.train.stage2
        record = _what_shapes_the_result(config, stage) | {
            "items": [len(pool.items) for pool in training],
            "fingerprint": data,
        }
        loaded: set[str] = set()
        start = Path(config.train.init or "") if number == 1 else _stage_one_weights(settings)
        if number == 1:
            loaded = load_starting_weights(network, config.train.init) if config.train.init else loaded
            if config.train.lora_rank:
                add_low_rank(network, config.train.lora_rank)
            actor: Actor = BoxActor(network, config.train.dense_boxes, config.train.own_statistics)
        else:
            load_weights(network, start)
            record["stage1_weights"] = file_digest(start)
            actor = OneBoxActor(network) if config.train.stage2.one_box else ScoreActor(network)
        wrong_boxes = isinstance(actor, OneBoxActor)
        best = BestWeights(network, config, held_back, world.device) if config.train.tracked_frames else None
        if best and not best.sequences:
            log.warning("no sequence could be held back for tracking, so the last weights are kept")
        trainer = Trainer(
            f"stage {number}",
            actor.to(world.device),
            _optimizer(actor, config, stage, loaded),
            Sampler(training, config, stage.absent, (config.train.seed, number, 0), wrong_boxes),
            Sampler(validation, config, stage.absent, (0, number, 1), wrong_boxes) if validation else None,
            config.train,
            stage,
            world,
            best if best and best.sequences and world.is_writer else None,
            far_frame_sampler(validation, config) if number == 1 else None,
        )
        board = settings.save_dir / "tensorboard" / "pura" / settings.name / f"stage{number}"
        has_trained = trainer.run(progress_file, board, record)
        merge_low_rank(network)
        if world.is_writer and (has_trained or not _is_final(weights, trainer.total_steps)):
            if number == 1 and _stage_two_began_from(weights, settings):
                log.info("stage 1 has new weights, so stage 2 will begin again")
                _stage_two_progress(settings).replace(_stage_two_progress(settings).with_suffix(".resume.old"))
            earlier = read_record_of(start) if start.is_file() else {}
            history = {
                "made_with": provenance(world.device, config.train.precision),
                "trained_on": earlier.get("trained_on", {}) | trained_on,
                "from_backbone": earlier.get("from_backbone")
                or bool(config.train.init and is_hub_name(config.train.init)),
            }
            save_weights(network, weights, data=data, steps=trainer.total_steps, **history)
            log.info("wrote %s", weights)
        world.wait()
    return network


def _is_final(weights: Path, steps: int) -> bool:
    """Not those of a shorter run that has since been given more epochs."""
    return weights.exists() and read_record_of(weights).get("steps", steps) == steps


def _stage_two_progress(settings: Settings) -> Path:
    return trained_checkpoint(settings.name, settings.save_dir, 2).with_suffix(".resume")


def _stage_two_began_from(weights: Path, settings: Settings) -> bool:
    path = _stage_two_progress(settings)
    return (
        weights.exists()
        and path.exists()
        and read_progress(path)["settings"].get("stage1_weights") == file_digest(weights)
    )


def _stage_one_weights(settings: Settings) -> Path:
    trained, init = trained_checkpoint(settings.name, settings.save_dir, 1), settings.config.train.init
    if trained.exists():
        return trained
    if init and Path(init).is_file():
        return Path(init)
    raise PuraError(f"{trained}: stage 2 needs these weights; run stage 1 first, or give a checkpoint with --init")


def _optimizer(actor: Actor, config: Config, stage: Stage, loaded: set[str]) -> torch.optim.Optimizer:
    trained = actor.trained_parameters().items()
    groups: list[dict[str, Any]] = [
        {"params": [value for name, value in trained if (name in loaded) == was_loaded], "lr": stage.lr * factor}
        for was_loaded, factor in ((False, 1), (True, config.train.loaded_lr_factor))
    ]
    return torch.optim.AdamW([group for group in groups if group["params"]], weight_decay=config.train.weight_decay)


def _what_shapes_the_result(config: Config, stage: Stage) -> dict[str, Any]:
    """A resumed run must agree on these. How it loads data, and on how many devices, is free to change."""
    free = {"workers", "validation_samples", "far_frames", "checkpoint_steps", "stage1", "stage2"}
    return {
        "data": config.data.model_dump(exclude_defaults=True, exclude={"image_loader", "cached_images"}),
        "model": config.model.model_dump(exclude_defaults=True, exclude={"backbone"}),
        "train": config.train.model_dump(exclude_defaults=True, exclude=free),
        "stage": stage.model_dump(exclude_defaults=True, exclude={"micro_batch"}),
    }
