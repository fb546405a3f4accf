"""LoRA (Hu et al., ICLR 2022): a transformer's linear layers stay frozen, and train an update of low rank."""

import torch
from torch import Tensor, nn

from pura.errors import PuraError
from pura.models.encoders.vit_base import VitBase
from pura.models.network import Network


class LowRank(nn.Module):
    """The low-rank update of a linear layer."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, False)
        self.up = nn.Linear(rank, frozen.out_features, False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.up(self.down(x))


def add_low_rank(network: Network, rank: int) -> None:
    """Adds low-rank updates to the ViT. Of the backbone, only they and the position embeddings then train."""
    if not isinstance(network.encoder, VitBase):
        raise PuraError("train.lora_rank needs an encoder that is a ViT; set it to 0")
    for name, value in network.encoder.backbone.named_parameters():
        value.requires_grad_(name.startswith("pos_embed"))
    for parent in list(network.encoder.backbone.blocks.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, LowRank(child, rank))


@torch.no_grad()
def merge_low_rank(network: Network) -> None:
    """Adds any low-rank updates into their layers, in place."""
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, LowRank):
                child.frozen.weight += child.up.weight @ child.down.weight
                setattr(parent, name, child.frozen)
