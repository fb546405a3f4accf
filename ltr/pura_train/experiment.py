"""The settings of a training run. One that starts from a trained tracker gets its experiment's `finetune` values."""

import json
import logging
from pathlib import Path

from pura.config import Config, Model, load_config, shipped_experiments
from pura.models.checkpoint import read_record_of
from pura.models.encoders.parts.matching_base import MatchingBase
from pura.models.encoders.parts.resnet_stages import FROZEN_CNN
from pura.models.encoders.registry import ENCODERS
from pura.models.encoders.vit_base import VitBase
from pura.models.pretrained_vit import is_hub_name, load_vit, shape_of
from pura.parameter.pura import parameters

log = logging.getLogger(__name__)


def experiment_name(name: str | None, init: str | None) -> str:
    """The experiment to train: the named one, or else that of the starting weights, or else the paper's."""
    if init and init.lower() in shipped_experiments():
        return name or init.lower()
    return name or _experiment_of(init) or "vitb_256"


def load_experiment(name: str | None, init: str | None, overrides: list[str]) -> tuple[str, Config]:
    """The experiment's name or file, and its values.

    `init` may name an experiment, which stands for its weights and, without a `name`, for its settings too.
    """
    name = experiment_name(name, init)
    if init and init.lower() in shipped_experiments():
        init = str(parameters(init).checkpoint)
    if init:
        overrides = [*overrides, f"train.init={json.dumps(None if init == 'none' else init)}"]
    config = load_config(name, overrides)
    if (config.train.init or "").lower() in shipped_experiments():
        return load_experiment(name, config.train.init, overrides)
    if config.train.init != load_config(name).train.init and (shape := _shape_of_backbone(config)):
        log.info("as %s needs: %s", config.train.init, ", ".join(shape))
        config = load_config(name, [*shape, *overrides])
    if config.finetune and _builds_on(config.model, _model_of(config.train.init)):
        log.info("fine-tuning; --set finetune={} trains at the rates for a new network")
        config = load_config(
            name, [*(f"{key}={json.dumps(value)}" for key, value in config.finetune.items()), *overrides]
        )
    if name.lower().startswith("vitb_256") and is_hub_name(config.train.init or ""):
        message = "this is not the paper's recipe: it starts from %s. For the paper's, give --init OSTrack's checkpoint"
        log.info(message, config.train.init)
    return name, config


def _shape_of_backbone(config: Config) -> list[str]:
    """The overrides that make the config's backbone the public model that it starts from.

    A ViT keeps its number of patches.
    """
    model = config.model
    init = config.train.init
    if not init or not is_hub_name(init):
        return []
    if not issubclass(ENCODERS.named(model.encoder), VitBase):
        cnn = init.removeprefix("timm/")
        is_frozen_resnet = model.cnn is None and cnn.partition(".")[0] == FROZEN_CNN
        takes_cnn = issubclass(ENCODERS.named(model.encoder), MatchingBase)
        return [f"model.cnn={json.dumps(cnn)}"] if takes_cnn and not is_frozen_resnet else []
    shape = shape_of(load_vit(init, "--init"))
    shape |= {
        key: getattr(model, key) // model.patch_size * shape["patch_size"] for key in ("template_size", "search_size")
    }
    return [f"model.{key}={json.dumps(value)}" for key, value in shape.items() if getattr(model, key) != value]


def _is_same(first: Model | None, second: Model) -> bool:
    """Wherever their frozen backbones lie."""
    return first is not None and first.model_dump(exclude={"backbone"}) == second.model_dump(exclude={"backbone"})


def _builds_on(model: Model, trained: Model | None) -> bool:
    """Whether a model is the trained one, or that with a subclass of its encoder."""
    if trained is None or not issubclass(ENCODERS.named(model.encoder), ENCODERS.named(trained.encoder)):
        return False
    return _is_same(trained, model.model_copy(update={"encoder": trained.encoder, "options": trained.options}))


def _experiment_of(weights: str | None) -> str | None:
    model = _model_of(weights)
    return next((name for name in sorted(shipped_experiments()) if _is_same(model, load_config(name).model)), None)


def _model_of(weights: str | None) -> Model | None:
    """The architecture, if these are weights of ours."""
    record = read_record_of(Path(weights)) if weights and Path(weights).is_file() else {}
    return Model.model_validate(record["model"]) if "model" in record else None
