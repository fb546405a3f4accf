"""The frozen transformer of `base`. Its weights come from the hub, and are no part of our checkpoints."""

from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

from pura.errors import PuraError
from pura.models.pretrained_vit import load_vit

PATCH, WIDTH = 14, 384
_CPU_CHUNK_TOKENS = 1024


class FrozenVit(nn.Module):
    """The first `depth` blocks, for square images with one of these numbers of cells a side."""

    def __init__(self, name: str, depth: int, sides: tuple[int, ...]) -> None:
        super().__init__()
        vit: Any = load_vit(name, "--set model.backbone=")
        if vit.patch_embed.proj.weight.shape != (WIDTH, 3, PATCH, PATCH) or vit.num_prefix_tokens != 1:
            raise PuraError(f"{name}: another architecture; model.backbone must be DINOv2-S without registers")
        self.patches = nn.Linear(3 * PATCH**2, WIDTH)
        self.blocks = vit.blocks[:depth]
        self.patches.weight.data = vit.patch_embed.proj.weight.data.flatten(1)
        self.patches.bias.data = vit.patch_embed.proj.bias.data
        self.class_token = nn.Parameter(vit.cls_token + vit.pos_embed[:, :1])
        self.positions = nn.ParameterDict(
            {str(side): resample_abs_pos_embed(vit.pos_embed, [side, side])[:, 1:] for side in sides}
        )
        for block in self.blocks:
            block.attn.fused_attn = False  # on a CPU and so few tokens, the plain products are faster
        self.requires_grad_(False)
        self._register_state_dict_hook(_leave_out)
        self._register_load_state_dict_pre_hook(_keep_own, with_module=True)

    def forward(self, images: Tensor) -> Tensor:
        """N × cells × channels."""
        chunk = max(2, _CPU_CHUNK_TOKENS // (images.shape[2] // PATCH) ** 2)
        if images.is_cuda or len(images) <= chunk:
            return self._tokens(images)
        return torch.cat([self._tokens(part) for part in images.split(chunk)])  # they stay in the processor's cache

    def _tokens(self, images: Tensor) -> Tensor:
        side = images.shape[2] // PATCH
        patches = (
            images.reshape(-1, 3, side, PATCH, side, PATCH).permute(0, 2, 4, 1, 3, 5).reshape(len(images), side**2, -1)
        )
        tokens = self.patches(patches) + self.positions[str(side)]
        tokens = self.blocks(torch.cat([self.class_token.expand(len(images), -1, -1), tokens], 1))
        return functional.layer_norm(tokens[:, 1:].float(), [WIDTH])


def _leave_out(module: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for key in [key for key in weights if key.startswith(prefix)]:
        del weights[key]


def _keep_own(module: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    weights.update(module.named_parameters(prefix.rstrip(".")))
