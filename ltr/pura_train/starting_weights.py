"""The weights that stage 1 starts from: a tracker's checkpoint, or a timm backbone by name."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from torch import Tensor

from pura.errors import PuraError
from pura.models.checkpoint import check_shapes, read_record_of, read_weights, weights_for
from pura.models.encoders.vit_base import POSITION_EMBEDDINGS, resized_positions
from pura.models.network import Network
from pura.models.pretrained_vit import is_hub_name

log = logging.getLogger(__name__)
_BACKBONE = "encoder.backbone."
_TIED_TO_CNN = _BACKBONE, "encoder.project.", "encoder.project_fine."


def load_starting_weights(network: Network, source: str) -> set[str]:
    """Load what fits, say what did, and return the loaded names."""
    is_model_name = is_hub_name(source)
    if not is_model_name and not Path(source).is_file():
        raise PuraError(
            f"{source}: no such checkpoint or model; give --init a file, a timm or Hugging Face id, or none"
        )
    weights = _from_timm(network, source) if is_model_name else _from_tracker(network, Path(source))
    weights |= _positions_at_our_crop_sizes(network, weights)
    check_shapes(network, weights, source)
    expected = network.state_dict().keys()
    needed = {_BACKBONE + key for key in network.encoder.pretrained_keys()}
    lacking = [key for key in expected if key in needed and key not in weights]
    if lacking:
        raise PuraError(f"{source}: another architecture (it lacks {lacking[0]}); start from one that fits the config")
    # A tracker's file may hold parts that ours lacks, such as TBSI's. But its blocks must be whole.
    whole = _BACKBONE if is_model_name else f"{_BACKBONE}blocks."
    if unusable := [key for key in weights if key.startswith(whole) and key not in expected]:
        fix = "--set model.layer_scale=true" if ".gamma" in unusable[0] else "start from one that fits the config"
        raise PuraError(f"{source}: another architecture (it also holds {unusable[0]}); {fix}")
    loaded = expected & weights.keys()
    network.load_state_dict({key: weights[key] for key in loaded}, strict=False)
    log.info("loaded from %s: %s", source, _parts(loaded))
    log.info("new: %s", _parts(expected - loaded))
    log.info("unused in the source: %s", _parts(weights.keys() - expected))
    return loaded


def _positions_at_our_crop_sizes(network: Network, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The position embeddings among `weights`, resized, so that a ViT can go on training on larger crops."""
    own = network.state_dict()
    keys = (_BACKBONE + name for name in POSITION_EMBEDDINGS)
    return {key: resized_positions(weights[key], own[key].shape[1]) for key in keys if key in weights and key in own}


def _from_tracker(network: Network, path: Path) -> dict[str, Tensor]:
    """A tracker's weights. If `model.cnn` names another backbone than that tracker had, timm's weights replace it."""
    weights = weights_for(network, path, read_weights(path))
    cnn = network.config.cnn
    if cnn is None or cnn == read_record_of(path).get("model", {}).get("cnn"):
        return weights
    kept = {key: value for key, value in weights.items() if not key.startswith(_TIED_TO_CNN)}
    return kept | _from_timm(network, cnn)


def _from_timm(network: Network, name: str) -> dict[str, Tensor]:
    family = network.encoder.timm_family
    if family is None:
        raise PuraError(f"{name}: this encoder starts from no timm model; give a checkpoint, or --init none")
    name = name.removeprefix("timm/") if family else name
    if not name.startswith(family):
        raise PuraError(f"{name}: another architecture; this config starts from a timm model named {family}*")
    try:
        weights = network.encoder.timm_weights(name)
    except PuraError:
        raise
    except Exception as error:  # timm lets through whatever its download library raises
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise PuraError(f"{name}: timm could not load it ({cause}); give a checkpoint with --init") from None
    return {_BACKBONE + key: value for key, value in weights.items()}


def _parts(keys: Iterable[str]) -> str:
    """How many of these tensors each head has, and each part of the encoder."""
    counts: Counter[str] = Counter()
    for key in keys:
        depth = 2 if key.startswith("encoder") else 1
        counts[".".join(key.split(".")[:depth])] += 1
    return ", ".join(f"{part} ({count} tensors)" for part, count in sorted(counts.items())) or "nothing"
