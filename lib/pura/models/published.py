"""Checkpoints of the OSTrack family (PURA, TBSI, ViPT): their key names, and reading them safely."""

import contextlib
import pickle
import re
import threading
import warnings
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pura.errors import PuraError

_BRANCHES = {"ctr": "center", "size": "size", "offset": "offset"}
_PROJECTIONS = {"proj_q": "query", "proj_k": "key", "proj_v": "value", "proj": "out", "norm2": "norm"}
_RENAMES: list[tuple[str, Any]] = [
    (r"^module\.", ""),
    (r"^backbone\.", "encoder.backbone."),
    (r"^tbsi_fuse_search\.", "encoder.fusion."),
    (r"^box_head\.conv(\d)_(ctr|size|offset)\.", lambda m: f"box_head.{_BRANCHES[m[2]]}.{int(m[1]) - 1}."),
    (r"^cls_head\.", "score_heads.0."),
    (r"^cls_head_tir\.", "score_heads.1."),
    (r"^(score_heads\.\d)\.score_token", r"\1.token"),
    (r"^(score_heads\.\d)\.norm1", r"\1.norm"),
    (r"^(score_heads\.\d)\.(proj_[qkv]|proj|norm2)\.(\d)", lambda m: f"{m[1]}.rounds.{m[3]}.{_PROJECTIONS[m[2]]}"),
    (r"^(score_heads\.\d)\.score_head\.layers\.(\d)", lambda m: f"{m[1]}.classify.{2 * int(m[2])}"),
]
_UNUSED = re.compile(r"cls_fuse_(search|template)\.|encoder\.backbone\.(cls_token|pos_embed)$")
_MAX_FOREIGN_CLASSES = 64
_allow_list_lock = threading.Lock()


def read_published(path: Path) -> dict[str, Tensor]:
    """The weights of a `.pth.tar`, under our names."""
    weights = {}
    for key, value in read_pickled_weights(path).items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        if not _UNUSED.match(key):
            weights[key] = value
    return weights


def read_pickled_weights(path: Path) -> dict[str, Tensor]:
    content = _load_restricted(path)
    if isinstance(content, dict):
        content = next((content[key] for key in ("net", "model", "state_dict") if key in content), content)
    if not isinstance(content, dict) or not any(isinstance(value, Tensor) for value in content.values()):
        raise PuraError(f"{path}: no weights in it; give a checkpoint with a state dict under 'net'")
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}


class _Inert:
    """Stands in for a class or function that a checkpoint names. It takes anything and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _InertMapping:
    """Stands in for a kind of dict, such as a config's EasyDict. The loader fills only the plain kinds."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


class _InertList:
    def __new__(cls, *arguments: object) -> Any:
        return []


def _stand_in_for(refusal: str) -> type | None:
    for pattern, base in (
        (r"GLOBAL ([\w.]+) was not an allowed global", _Inert),
        (r"Can only SETITEM.* got <class '([\w.]+)'>", _InertMapping),
        (r"Can only (?:append to|extend) lists.* got <class '([\w.]+)'>", _InertList),
    ):
        if found := re.search(pattern, refusal):
            module, _, name = found[1].rpartition(".")
            return type(name, (base,), {"__module__": module or "builtins"})
    return None


def _load_restricted(path: Path) -> object:
    """torch's restricted loader, with an inert class allowed under each foreign name that it stops at."""
    stand_ins: dict[tuple[str, str], Any] = {}
    with _allow_list_lock, contextlib.ExitStack() as cleanup, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        allowed_before = torch.serialization.get_safe_globals()
        cleanup.callback(torch.serialization.add_safe_globals, allowed_before)
        cleanup.callback(torch.serialization.clear_safe_globals)
        for _ in range(_MAX_FOREIGN_CLASSES):
            torch.serialization.clear_safe_globals()
            torch.serialization.add_safe_globals(list(stand_ins.values()))
            try:
                return torch.load(path, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:
                stand_in = _stand_in_for(str(error))
                if stand_in is None:
                    break
                stand_ins[stand_in.__module__, stand_in.__name__] = stand_in
            except (RuntimeError, EOFError, KeyError, IndexError, TypeError, ValueError, OSError):
                break
    raise PuraError(f"{path}: damaged, or not readable without running code from it; download it again")
