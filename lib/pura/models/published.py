"""Checkpoints of the OSTrack family (PURA, TBSI, ViPT), and their key names."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor

from pura.errors import PuraError
from pura.models.torch_files import read_torch_file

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
    """The tensors of a pickled checkpoint, read without running any of its code."""
    content = read_torch_file(path)
    if isinstance(content, dict):
        content = next(
            (content[key] for key in ("net", "model", "state_dict") if isinstance(content.get(key), dict)), content
        )
    if not isinstance(content, dict) or not any(isinstance(value, Tensor) for value in content.values()):
        raise PuraError(f"{path}: no weights in it; give a checkpoint with a state dict under 'net'")
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
