"""Folding frozen BatchNorm layers into the convolutions before them."""

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fold_batch_norm(module: nn.Module) -> None:
    """In place, for every convolution that a BatchNorm follows in a Sequential. The module must be in eval mode."""
    for chain in [part for part in module.modules() if isinstance(part, nn.Sequential)]:
        for index in range(len(chain) - 1):
            convolution, norm = chain[index], chain[index + 1]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                chain[index], chain[index + 1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
