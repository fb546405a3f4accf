"""The frozen backbone of `small` and `base`."""

from typing import Any

import timm
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from pura.models.encoders.parts.pyramid import Pyramid

FROZEN_CNN = "resnet18"


class ResNetStages(Pyramid):
    """Stages 1 to 3 of a timm ResNet-18, with BatchNorm folded in."""

    fine_channels = 64
    channels = 64 + 128 + 256

    def __init__(self, pretrained: str | None = None) -> None:
        super().__init__()
        resnet: Any = timm.create_model(pretrained or FROZEN_CNN, pretrained=pretrained is not None).eval()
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

    def levels(self, images: Tensor) -> list[Tensor]:
        fine = self.stages[0](self.stem(images))
        middle = self.stages[1](fine)
        return [fine, middle, self.stages[2](middle)]
