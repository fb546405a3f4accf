"""Saving our weights, and loading ours or published ones."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from pura.errors import PuraError, check_format, some
from pura.files import write_bytes
from pura.models.network import Network
from pura.models.published import owner_of, read_pickled_weights

FORMAT = 1


def save_weights(network: Network, path: Path, **history: Any) -> None:
    """Writes a network's weights, with its architecture and `history` as metadata."""
    tensors = {key: _narrowest(value.detach().cpu().contiguous()) for key, value in network.state_dict().items()}
    record = json.dumps({"format": FORMAT, "model": network.config.model_dump(), **history})
    write_bytes(path, safetensors.torch.save(tensors, {"pura": record}))


def read_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of one of our files or of a published one, under the names that they have there."""
    if not path.is_file():
        raise PuraError(f"{path}: no such checkpoint; train one, or give --checkpoint")
    return read_safetensors(path) if _is_ours(path) else read_pickled_weights(path)


def weights_for(network: Network, path: Path, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """The `stored` tensors of a file, under the network's names. A published 1 × 1 convolution may be linear here."""
    if _is_ours(path):
        return stored
    try:
        weights = network.encoder.from_published(stored)
    except KeyError as error:
        raise PuraError(f"{path}: it lacks {error.args[0]}; download the authors' whole checkpoint") from None
    for key, own in network.state_dict().items():
        if key in weights and weights[key].shape == (*own.shape, 1, 1):
            weights[key] = weights[key].flatten(1)
    return weights


def read_safetensors(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, once its format is checked."""
    read_record_of(path)
    return safetensors.torch.load_file(path)


def read_record_of(path: Path) -> dict[str, Any]:
    """What our weights say about themselves: their `model`, what they were `made_with` and `trained_on`."""
    if not _is_ours(path):
        return {}
    try:
        with safetensors.safe_open(path, "pt") as stored:
            record = json.loads((stored.metadata() or {}).get("pura", "{}"))
    except (safetensors.SafetensorError, json.JSONDecodeError):
        raise PuraError(f"{path}: cut short or not a safetensors file; copy it again") from None
    check_format(record.get("format", FORMAT), FORMAT, path)
    return record


def load_weights(network: Network, path: Path) -> None:
    """Loads a checkpoint that must fit the network exactly. The error for another tracker's file names that one."""
    stored = read_weights(path)
    weights = weights_for(network, path, stored)
    try:
        load_exactly(network, weights, path)
    except PuraError as error:
        if owner := owner_of(stored):
            tracker, config = owner
            problem = str(error).removeprefix(f"{path}: ").rpartition(";")[0]
            raise PuraError(f"{path}: a checkpoint of {tracker}, {problem}; use the config {config}") from None
        raise


def load_exactly(network: nn.Module, weights: dict[str, Tensor], source: object) -> None:
    """Load weights that must fit the network with nothing missing and nothing left over."""
    check_shapes(network, weights, source)
    expected = network.state_dict()
    missing = [key for key in expected if key not in weights and not key.endswith("num_batches_tracked")]
    extra = [key for key in weights if key not in expected]
    if missing or extra:
        problem = f"it lacks {some(missing, 2)}" if missing else f"it also holds {some(extra, 2)}"
        raise PuraError(f"{source}: another architecture ({problem}); use the config that it was trained with")
    network.load_state_dict(weights, strict=False)


def check_shapes(network: nn.Module, weights: dict[str, Tensor], source: object) -> None:
    """Raises `PuraError` if a tensor has another shape than the network's of that name."""
    for key, value in network.state_dict().items():
        if key in weights and weights[key].shape != value.shape:
            shapes = f"{key} is {list(weights[key].shape)}, not {list(value.shape)}"
            raise PuraError(f"{source}: another architecture ({shapes}); use the config that it was trained with")


def _is_ours(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def _narrowest(value: Tensor) -> Tensor:
    """Half precision where that loses nothing."""
    return value.half() if value.is_floating_point() and torch.equal(value.half().to(value.dtype), value) else value
