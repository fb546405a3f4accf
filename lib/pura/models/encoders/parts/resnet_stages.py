"""The frozen backbone of the small tracker."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

_CPU_CHUNK_PIXELS = 4 * 128 * 128


class ResNetStages(nn.Module):
    """Stages 1 to 3 of a timm ResNet-18 with BatchNorm folded in: all joined at stride 8, and stage 1 at stride 4."""

    fine_channels = 64
    channels = 64 + 128 + 256

    def __init__(self, pretrained: str | None = None) -> None:
        super().__init__()
        resnet: Any = timm.create_model(pretrained or "resnet18", pretrained=pretrained is not None).eval()
        self.stem = nn.Sequential(fuse_conv_bn_eval(resnet.conv1, resnet.bn1), resnet.maxpool, resnet.act1)
        self.stages = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3])
        for block in (*resnet.layer1, *resnet.layer2, *resnet.layer3):
            block.conv1 = fuse_conv_bn_eval(block.conv1, block.bn1)
            block.bn1 = nn.Identity()
            block.conv2 = fuse_conv_bn_eval(block.conv2, block.bn2)
            block.bn2 = nn.Identity()
            if block.downsample is not None:
                block.downsample = fuse_conv_bn_eval(*block.downsample)
        # Values that half precision holds exactly take half the room in a checkpoint.
        self.half().float().requires_grad_(False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = images.contiguous(memory_format=torch.channels_last)
        chunk = max(2, _CPU_CHUNK_PIXELS // (images.shape[2] * images.shape[3]))
        if images.is_cuda or images.shape[0] <= chunk:
            return self._joined(images)
        # A few images at a time stay in the processor's cache.
        all_joined, all_fine = zip(*map(self._joined, images.split(chunk)), strict=True)
        return torch.cat(all_joined), torch.cat(all_fine)

    def _joined(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.stages[0](self.stem(images))
        middle = self.stages[1](fine)
        coarse = self.stages[2](middle)
        # A ResNet centres cell k on pixel k × stride, so coarse cells coincide with the even middle ones.
        side = middle.shape[-1]
        coarse = functional.pad(coarse, (0, 1, 0, 1), mode="replicate")
        coarse = functional.interpolate(coarse, side + 1, mode="bilinear", align_corners=True)[..., :side, :side]
        return torch.cat([functional.avg_pool2d(fine, 3, 2, 1, count_include_pad=False), middle, coarse], 1), fine
