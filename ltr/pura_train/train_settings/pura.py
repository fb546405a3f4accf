"""Wires data, network, actor and optimiser for the two stages."""

import functools
import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pura.config import Config, Model, Stage
from pura.datasets.sequence import Sequence
from pura.devices import provenance
from pura.errors import PuraError
from pura.media.tree import Entry
from pura.models.checkpoint import load_weights, read_record_of, save_weights
from pura.models.encoders.registry import ENCODERS
from pura.models.network import Network
from pura.models.trainable import freeze_others, group_of, is_trained
from pura.parameter.trained import TrainedWeights
from pura.plugins import users_code
from pura.records import Record, file_digest
from pura_train.actors.base import Actor
from pura_train.actors.box import BoxActor
from pura_train.actors.registry import ACTORS
from pura_train.actors.score import OneBoxActor, ScoreActor
from pura_train.best_weights import BestWeights
from pura_train.board import LogPaths
from pura_train.data.far_frames import far_frame_sampler
from pura_train.data.items import Pool, SequenceItem
from pura_train.data.sampler import Sampler
from pura_train.data.sources import fingerprint, gather, sequences_in
from pura_train.distributed import World
from pura_train.epoch_weights import EpochWeights
from pura_train.low_rank import add_low_rank, merge_low_rank
from pura_train.muon import Muon
from pura_train.resume import read_progress
from pura_train.starting_weights import load_starting_weights
from pura_train.trainer import Trainer

log = logging.getLogger(__name__)
_STAGE_ONE = "stage 1 checkpoint"


@dataclass(frozen=True)
class Settings:
    """What `pura-train` was asked to do.

    Attributes:
        config: The experiment. A user's script may change its values before it calls `run`.
        name: The name of the experiment's folders under `save_dir`.
        data: The folder that the sources' paths count from.
        dataset: The benchmark in whose layout sequences are read; with None, any.
        filed_model: The model as the experiment file has it. The weights record where `config` differs from it.
        overwrite: Whether a stage may replace what an earlier run of this name has written.
    """

    config: Config
    name: str
    data: Entry
    save_dir: Path
    world: World
    stages: tuple[int, ...] = (1, 2)
    dataset: str | None = None
    filed_model: Model | None = None
    overwrite: bool = False

    @property
    def files(self) -> TrainedWeights:
        return TrainedWeights(self.name, self.save_dir)

    def weights_of(self, stage: int) -> Path:
        return self.files.final(stage)

    def progress_of(self, stage: int) -> Path:
        return self.weights_of(stage).with_suffix(".resume")


@dataclass(frozen=True)
class TrainingData:
    """The pools of every source, and a digest of the training ones."""

    training: list[Pool]
    validation: list[Pool]
    fingerprint: str

    @classmethod
    def of(cls, settings: Settings) -> "TrainingData":
        must_validate = bool(settings.config.train.tracked_frames)
        training, validation = gather(settings.data, settings.config.data, settings.dataset, must_validate)
        return cls(training, validation, fingerprint(training))

    @property
    def validation_sequences(self) -> list[Sequence]:
        return [item.sequence for pool in self.validation for item in pool.items if isinstance(item, SequenceItem)]


def run(settings: Settings) -> Network:
    """Trains the chosen stages, each from where it stopped, and writes each one's weights."""
    data = TrainingData.of(settings)
    for number in settings.stages:
        torch.manual_seed(settings.config.train.seed)
        network = Network(settings.config.model)
        if number == 2 and 1 in settings.stages and not _trains_score_heads(network, settings.config):
            log.info("there is no stage 2, since no score head trains")
            return trained_network(settings, stage=1)
        _train_stage(number, network, settings, data)
        settings.world.wait()
    return network


def trained_network(settings: Settings, stage: int) -> Network:
    """The network with the weights that a finished stage wrote."""
    network = Network(settings.config.model)
    load_weights(network, settings.weights_of(stage))
    return network


def _trains_score_heads(network: Network, config: Config) -> bool:
    names = (name for name, _ in network.score_heads.named_parameters("score_heads"))
    return bool(config.train.stage2.actor) or any(is_trained(name, config.train.parameters) for name in names)


def _train_stage(number: int, network: Network, settings: Settings, data: TrainingData) -> None:
    config = settings.config
    world = settings.world
    stage = config.train.stage1 if number == 1 else config.train.stage2
    record = _record(config, stage, data)
    loaded: set[str] = set()
    if number == 1:
        start = Path(config.train.init or "")
        if config.train.init:
            loaded = load_starting_weights(network, config.train.init)
        if start.is_file():
            record |= Record(weights={"file of starting weights": file_digest(start)})
        if config.train.lora_rank:
            add_low_rank(network, config.train.lora_rank)
    else:
        start = _stage_one_weights(settings)
        load_weights(network, start)
        record |= Record(weights={_STAGE_ONE: file_digest(start)})
    freeze_others(network, config.train.parameters)
    actor = _actor_class(config, number).from_config(network, config.train)
    trainable = sum(value.numel() for value in actor.trained_parameters().values())
    if not trainable:
        raise PuraError(f"stage {number} has nothing to train here; choose the other with --stage")
    total = sum(value.numel() for value in network.parameters())
    size = f"stage {number} trains {trainable:,} of {total:,} parameters"
    log.info("%s", size)
    record |= Record(code=users_code(actor=type(actor), encoder=type(network.encoder)))
    if not _claim_stage(number, record, settings):
        log.info("stage %d is finished: %s", number, settings.weights_of(number))
        merge_low_rank(network)
        load_weights(network, settings.weights_of(number))
        return
    history = _history(start, settings, data) | {"record": record.as_json()}
    epoch_weights = EpochWeights(network, settings.files, number, config.train.keep_epochs, history)

    sampler = functools.partial(Sampler, config=config, absent=stage.absent, wrong_boxes=isinstance(actor, OneBoxActor))
    trainer = Trainer(
        name=f"stage {number}",
        actor=actor.to(world.device),
        optimizer=_optimizer(actor, config, stage, loaded),
        training=sampler(data.training, seed=(config.train.seed, number, 0)),
        validation=sampler(data.validation, seed=(0, number, 1)) if data.validation else None,
        config=config.train,
        stage=stage,
        world=world,
        best=_best_weights(network, config, data, world),
        far_frames=far_frame_sampler(data.validation, config) if number == 1 else None,
        epoch_weights=epoch_weights,
    )
    logs = LogPaths(
        tensorboard=settings.save_dir / "tensorboard" / "pura" / settings.name / f"stage{number}",
        text=settings.save_dir / "logs" / f"pura-{settings.name}.log",
        heading=size,
    )
    has_trained = trainer.run(settings.progress_of(number), logs, record)
    merge_low_rank(network)

    weights = settings.weights_of(number)
    if world.is_writer and (has_trained or not _is_final(weights, trainer.total_steps)):
        if number == 1:
            _set_stage_two_aside(settings)
        save_weights(network, weights, steps=trainer.total_steps, **history)
        log.info("wrote %s", weights)


def _claim_stage(number: int, record: Record, settings: Settings) -> bool:
    """Returns whether the stage is to run. Raises `PuraError` if it would replace the weights of another run."""
    weights, progress = settings.weights_of(number), settings.progress_of(number)
    if settings.overwrite:
        if settings.world.is_writer:
            for path in _files_of_stage(number, settings):
                path.unlink()
        settings.world.wait()
        return True
    if progress.exists() or not weights.exists():
        return True
    stored = read_record_of(weights).get("record")
    if not stored and number == 1 and _stage_two_began_from_stage_one(settings):
        return False
    difference = record.difference_from(Record.from_json(stored)) if stored else "its progress file is gone"
    if difference:
        raise PuraError(f"{weights}: would be replaced ({difference}); use another --save_dir, or add --overwrite")
    return False


def _files_of_stage(number: int, settings: Settings) -> list[Path]:
    """The weights and the progress that a stage has written."""
    of_epochs = (settings.files.of_epoch(number, epoch) for epoch in settings.files.epochs(number))
    return [path for path in (settings.weights_of(number), settings.progress_of(number), *of_epochs) if path.exists()]


def _set_stage_two_aside(settings: Settings) -> None:
    """Moves what grew from an earlier stage 1 into a folder of its own, where no test takes it for the newest."""
    if files := _files_of_stage(2, settings):
        folder = settings.files.folder / f"earlier_{file_digest(files[0])[:8]}"
        folder.mkdir(exist_ok=True)
        for path in files:
            path.replace(folder / path.name)
        log.info("stage 1 has new weights, so stage 2 will begin again; its earlier files are in %s", folder)


def _actor_class(config: Config, number: int) -> type[Actor]:
    stage = config.train.stage1 if number == 1 else config.train.stage2
    if stage.actor:
        return ACTORS.named(stage.actor)
    if number == 1:
        return BoxActor
    return OneBoxActor if config.train.stage2.one_box else ScoreActor


def _best_weights(network: Network, config: Config, data: TrainingData, world: World) -> BestWeights | None:
    """What chooses among the epochs by tracking, if the config asks for that."""
    if not (config.train.tracked_frames and world.is_writer):
        return None
    best = BestWeights(network, config, data.validation_sequences, world.device)
    if not best.sequences:
        log.warning("no sequence could be set aside for validation by tracking, so the last weights are kept")
        return None
    return best


def _history(start: Path, settings: Settings, data: TrainingData) -> dict[str, Any]:
    """What new weights say about their training, and about that of the weights that they started from."""
    earlier = read_record_of(start) if start.is_file() else {}
    trained_on = {sequence.name: sequence.labels.fingerprint() for sequence in sequences_in(data.training)}
    model = settings.config.model
    filed = settings.filed_model or model
    return {
        "data": data.fingerprint,
        "model_overrides": [key for key, value in model if value != getattr(filed, key) and key != "backbone"],
        "made_with": provenance(settings.world.device, settings.config.train.precision),
        "trained_on": earlier.get("trained_on", {}) | trained_on,
    }


def _is_final(weights: Path, steps: int) -> bool:
    """Whether these weights exist, and are not those of a shorter run that has since been given more epochs."""
    return weights.exists() and read_record_of(weights).get("steps", steps) == steps


def _stage_two_began_from_stage_one(settings: Settings) -> bool:
    """Whether stage 2 has progress that was made from the present stage 1 weights."""
    weights = settings.weights_of(1)
    progress = settings.progress_of(2)
    if not (weights.exists() and progress.exists()):
        return False
    return read_progress(progress)["weights"].get(_STAGE_ONE) == file_digest(weights)


def _stage_one_weights(settings: Settings) -> Path:
    trained = settings.weights_of(1)
    if trained.exists():
        return trained
    init = settings.config.train.init
    if init and Path(init).is_file():
        return Path(init)
    raise PuraError(f"{trained}: stage 2 needs these weights; run stage 1 first, or give a checkpoint with --init")


def _optimizer(actor: Actor, config: Config, stage: Stage, loaded: set[str]) -> torch.optim.Optimizer:
    """New parameters train at the stage's rate and `loaded` ones at a fraction of it, unless their group has one."""
    members = defaultdict(list)
    for name, value in actor.trained_parameters().items():
        group = group_of(name, config.train.parameters)
        usual_factor = config.train.loaded_lr_factor if name in loaded else 1
        factor = usual_factor if group is None or group.lr_factor is None else group.lr_factor
        members[name in loaded, factor].append(value)
    groups = [{"params": members[is_loaded, factor], "lr": stage.lr * factor} for is_loaded, factor in sorted(members)]
    kind = Muon if config.train.optimizer == "muon" else torch.optim.AdamW
    return kind(groups, weight_decay=config.train.weight_decay)


def _record(config: Config, stage: Stage, data: TrainingData) -> Record:
    """What a resumed run must agree on. How it loads data, and on how many devices, is free to change."""
    free = {"workers", "validation_samples", "far_frames", "checkpoint_steps", "keep_epochs", "stage1", "stage2"}
    if Path(config.train.init or "").is_file():
        free.add("init")  # it is named by its content instead
    settings = {
        "data": config.data.model_dump(exclude_defaults=True, exclude={"image_loader", "cached_images"}),
        "model": config.model.model_dump(exclude_defaults=True, exclude={"backbone"}),
        "train": config.train.model_dump(exclude_defaults=True, exclude=free),
        "stage": stage.model_dump(exclude_defaults=True, exclude={"micro_batch"}),
    }
    return Record(
        settings,
        backbone=ENCODERS.named(config.model.encoder).outside_weights(config.model),
        data={"items": [len(pool.items) for pool in data.training], "fingerprint": data.fingerprint},
    )
