"""The checkpoints that the field's trackers publish: reading them, their common key names, and whose they are."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from pura.errors import PuraError
from pura.models.torch_files import read_torch_file

_BRANCHES = {"ctr": "center", "size": "size", "offset": "offset"}
_PROJECTIONS = {"proj_q": "query", "proj_k": "key", "proj_v": "value", "proj": "out", "norm2": "norm"}
_COMMON_NAMES: list[tuple[str, Any]] = [
    (r"^backbone\.(cls_token|pos_embed)$", ""),
    (r"^backbone\.", "encoder.backbone."),
    (r"^decoder\.", "box_head."),
    (r"^box_head\.conv(\d)_(ctr|size|offset)\.", lambda m: f"box_head.{_BRANCHES[m[2]]}.{int(m[1]) - 1}."),
    (r"^cls_head\.", "score_heads.0."),
    (r"^cls_head_tir\.", "score_heads.1."),
    (r"^(score_heads\.\d)\.score_token", r"\1.token"),
    (r"^(score_heads\.\d)\.norm1", r"\1.norm"),
    (r"^(score_heads\.\d)\.(proj_[qkv]|proj|norm2)\.(\d)", lambda m: f"{m[1]}.rounds.{m[3]}.{_PROJECTIONS[m[2]]}"),
    (r"^(score_heads\.\d)\.score_head\.layers\.(\d)", lambda m: f"{m[1]}.classify.{2 * int(m[2])}"),
]
# A tracker, its config, and a tensor that tells its file from those below it: the name, and the second axis's length.
_SIGNATURES = [
    ("PURA", "vitb_256", "cls_head_tir.score_token", 1),
    ("TBSI", "tbsi", "backbone.tbsi_layers.0.t_fusion.0.weight", 1536),
    ("MPLT", "mplt", "mplt_fuse_search.0.weight", 1536),
    ("ViPT", "vipt", "backbone.patch_embed_prompt.proj.weight", 3),
    ("BAT", "bat", "backbone.blocks.0.adap_t.adapter_down.weight", 768),
    ("SUTrack-T224", "sutrack_t224", "decoder.conv1_ctr.0.weight", 384),
    ("SUTrack-B224", "sutrack_b224", "decoder.conv1_ctr.0.weight", 512),
    ("OSTrack-256", "ostrack_256", "backbone.pos_embed_x", 256),
    ("OSTrack-384", "ostrack_384", "backbone.pos_embed_x", 576),
]


def read_pickled_weights(path: Path) -> dict[str, Tensor]:
    """The tensors of a pickled checkpoint, read without running any of its code."""
    content = read_torch_file(path)
    if isinstance(content, dict):
        content = next(
            (content[key] for key in ("net", "model", "state_dict") if isinstance(content.get(key), dict)), content
        )
    if not isinstance(content, dict) or not any(isinstance(value, Tensor) for value in content.values()):
        raise PuraError(f"{path}: no weights in it; give a checkpoint with a state dict under 'net'")
    return {str(key).removeprefix("module."): value for key, value in content.items() if isinstance(value, Tensor)}


def renamed(weights: Mapping[str, Tensor], own_names: Iterable[tuple[str, str]]) -> dict[str, Tensor]:
    """Published weights under our names. The common renames come first. A name that becomes empty is left out."""
    ours = {}
    for key, value in weights.items():
        for pattern, replacement in (*_COMMON_NAMES, *own_names):
            key = re.sub(pattern, replacement, key)
        if key:
            ours[key] = value
    return ours


def owner_of(weights: Mapping[str, Tensor]) -> tuple[str, str] | None:
    """The tracker that published these weights and its config's name, if we know it."""
    for tracker, config, key, length in _SIGNATURES:
        if key in weights and weights[key].shape[1:2] == (length,):
            return tracker, config
    return None
