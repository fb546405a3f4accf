"""Public vision transformers as timm modules: by a timm or Hugging Face id, or from a folder of their files."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import safetensors.torch
import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from pura.errors import PuraError, some
from pura.records import file_digest


class _Pin(NamedTuple):
    revision: str
    digest: str


# The frozen backbones of the trackers that we ship.
_PINNED = {"facebook/dinov2-small": _Pin("ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fcefd534ed")}
_FILES = ("config.json", "model.safetensors")
_HEADS = ("head.", "classifier.", "pooler.", "embeddings.mask_token")  # they serve the task that it was trained on
_FROM_TRANSFORMERS = [
    (r"^(vit|dinov2|dinov2_with_registers)\.", ""),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.register_tokens", "reg_token"),
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^encoder\.layer\.", "blocks."),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.attention", "attn"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"^layernorm", "norm"),
]


def is_hub_name(name: str) -> bool:
    """Whether this names a model rather than a checkpoint file."""
    path = Path(name)
    if path.exists():
        return path.is_dir()
    is_file_name = path.suffix.lower() in (".safetensors", ".pth", ".pt", ".tar", ".bin", ".ckpt")
    return not is_file_name and bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or timm.is_model(name))


def load_vit(name: str, setting: str) -> VisionTransformer:
    """Loads a ViT by its id or from a folder. Error messages say to give another one with `setting`."""
    description, weights = _files(name, setting)
    try:
        config = json.loads(description.read_bytes())
        tensors = safetensors.torch.load_file(weights)
        with torch.device("meta"):
            vit = _timm_vit(config) if "architecture" in config else _vit(config)
    except (ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError):
        raise PuraError(f"{name}: damaged, or no plain ViT; give {setting} a ViT or DINOv2 model") from None
    if not isinstance(vit, VisionTransformer):
        raise PuraError(f"{name}: no plain ViT; give {setting} a ViT or DINOv2 model")
    tensors = tensors if "architecture" in config else _renamed(tensors)
    tensors = {key: value.float() for key, value in tensors.items() if not key.startswith(_HEADS)}
    mlp = vit.blocks[0].mlp
    if not (isinstance(mlp, timm.layers.Mlp) and isinstance(mlp.act, torch.nn.GELU | timm.layers.GELU)):
        raise PuraError(f"{name}: its MLP is no plain one with GELU; give {setting} another ViT")
    if unmatched := sorted(tensors.keys() ^ vit.state_dict().keys()):
        raise PuraError(f"{name}: cannot use {some(unmatched, 2)}; give {setting} a ViT or DINOv2 model")
    vit.load_state_dict(tensors, assign=True)
    return vit.eval()


def _files(name: str, setting: str) -> list[Path]:
    if Path(name).is_dir():
        if not all((Path(name) / file).is_file() for file in _FILES):
            raise PuraError(f"{name}: put the model's {' and '.join(_FILES)} into this folder")
        return [Path(name) / file for file in _FILES]
    known = timm.models.get_pretrained_cfg(name) if "/" not in name and timm.is_model(name) else None
    repository = (known.hf_hub_id if known else None) or name
    revision = _PINNED[repository].revision if repository in _PINNED else None
    try:
        files = [_from_hub(repository, file, revision) for file in _FILES]
    except Exception as error:  # the hub's client lets through whatever its HTTP library raises
        raise PuraError(
            f"{name}: cannot be downloaded ({type(error).__name__}); put {' and '.join(_FILES)} from "
            f"huggingface.co/{repository} into a folder, and give {setting} that folder"
        ) from None
    if repository in _PINNED and file_digest(files[1]) != _PINNED[repository].digest:
        problem = f"{files[1]}: these are not the weights of {repository} that our trackers were trained on"
        raise PuraError(f"{problem}; delete the folder {files[1].parents[2]}, and they are downloaded again")
    return files


def vit_digest(name: str, setting: str) -> str:
    """The digest of the weights that `load_vit` reads."""
    return file_digest(_files(name, setting)[1])


def _from_hub(repository: str, file: str, revision: str | None) -> Path:
    """A cached file is taken without asking the hub for a newer one."""
    cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))


def _timm_vit(config: dict[str, Any]) -> Any:
    if not timm.is_model(config["architecture"]):  # another source could be named there
        raise ValueError
    return timm.create_model(config["architecture"], **{**config.get("model_args", {}), "num_classes": 0})


def _vit(config: dict[str, Any]) -> VisionTransformer:
    """The ViT that a config of the transformers library describes."""
    if config["model_type"] not in ("vit", "dinov2", "dinov2_with_registers") or config["hidden_act"] != "gelu":
        raise ValueError
    width = config["hidden_size"]
    return VisionTransformer(
        img_size=config["image_size"],
        patch_size=config["patch_size"],
        num_classes=0,
        embed_dim=width,
        depth=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        mlp_ratio=config.get("mlp_ratio") or config["intermediate_size"] / width,
        init_values=config.get("layerscale_value"),
        reg_tokens=config.get("num_register_tokens", 0),
    )


def _renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, value in tensors.items():
        for pattern, replacement in _FROM_TRANSFORMERS:
            key = re.sub(pattern, replacement, key)
        renamed[key] = value
    for key in [key for key in renamed if ".attn.query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    if "reg_token" in renamed:  # timm has a position for every token, and these have none
        first, patches = renamed["pos_embed"].tensor_split([1], 1)
        renamed["pos_embed"] = torch.cat([first, torch.zeros_like(renamed["reg_token"]), patches], 1)
    return renamed


def shape_of(vit: Any) -> dict[str, Any]:
    """The keys of a config's `model` that a backbone decides."""
    return {
        "patch_size": vit.patch_embed.patch_size[0],
        "width": vit.embed_dim,
        "depth": len(vit.blocks),
        "heads": vit.blocks[0].attn.num_heads,
        "layer_scale": hasattr(vit.blocks[0].ls1, "gamma"),
        "registers": vit.num_prefix_tokens if vit.num_reg_tokens else 0,
    }
