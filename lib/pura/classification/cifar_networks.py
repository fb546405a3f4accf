"""The CIFAR classifiers of the adaptation papers. Their parts are named as in the published checkpoints."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    """A residual block of a CIFAR ResNet."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.added = width - inputs
        self.conv1 = _convolution(inputs, width, width // inputs)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = _convolution(width, width)
        self.bn2 = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.added:
            x = functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))
        return (residual + x).relu_()


class CifarResNet(nn.Module):
    """He et al.'s network of depth 6n + 2, with shortcuts that have no parameters."""

    def __init__(self, blocks: int, classes: int) -> None:
        super().__init__()
        self.conv1 = _convolution(3, 16)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(Block(inputs, width), *(Block(width, width) for _ in range(blocks - 1)))
            for inputs, width in ((16, 16), (16, 32), (32, 64))
        )
        self.linear = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(images)).relu_())))
        return self.linear(x.mean((2, 3)))


class WideBlock(nn.Module):
    """A pre-activation block of a Wide ResNet."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = _convolution(inputs, width, stride)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv2 = _convolution(width, width)
        self.convShortcut = _convolution(inputs, width, stride, side=1) if inputs != width else None

    def forward(self, x: Tensor) -> Tensor:
        active = self.bn1(x).relu_()
        residual = self.conv2(self.bn2(self.conv1(active)).relu_())
        return residual + (self.convShortcut(active) if self.convShortcut else x)


class WideResNet(nn.Module):
    """Zagoruyko and Komodakis's WRN-28-10, with pre-activation blocks."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1 = _convolution(3, 16)
        stages = (
            nn.Sequential(WideBlock(inputs, width, stride), *(WideBlock(width, width, 1) for _ in range(3)))
            for inputs, width, stride in ((16, 160, 1), (160, 320, 2), (320, 640, 2))
        )
        self.block1, self.block2, self.block3 = (nn.Sequential(OrderedDict(layer=stage)) for stage in stages)
        self.bn1 = nn.BatchNorm2d(640)
        self.fc = nn.Linear(640, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = self.block3(self.block2(self.block1(self.conv1(images))))
        return self.fc(self.bn1(x).relu_().mean((2, 3)))


class GroupedBlock(nn.Module):
    """A ResNeXt bottleneck block."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        inner = width // 2
        self.conv_reduce = _convolution(inputs, inner, side=1)
        self.bn_reduce = nn.BatchNorm2d(inner)
        self.conv_conv = _convolution(inner, inner, stride, groups=4)
        self.bn = nn.BatchNorm2d(inner)
        self.conv_expand = _convolution(inner, width, side=1)
        self.bn_expand = nn.BatchNorm2d(width)
        projection = (_convolution(inputs, width, stride, side=1), nn.BatchNorm2d(width)) if inputs != width else ()
        self.downsample = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn(self.conv_conv(self.bn_reduce(self.conv_reduce(x)).relu_())).relu_()
        return (self.bn_expand(self.conv_expand(inner)) + self.downsample(x)).relu_()


class ResNeXt(nn.Module):
    """Xie et al.'s ResNeXt-29 with 4 groups of 32 channels, as AugMix trained it."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv_1_3x3 = _convolution(3, 64)
        self.bn_1 = nn.BatchNorm2d(64)
        self.stage_1, self.stage_2, self.stage_3 = (
            nn.Sequential(GroupedBlock(inputs, width, stride), *(GroupedBlock(width, width, 1) for _ in range(2)))
            for inputs, width, stride in ((64, 256, 1), (256, 512, 2), (512, 1024, 2))
        )
        self.classifier = nn.Linear(1024, classes)

    def forward(self, images: Tensor) -> Tensor:
        x = self.stage_3(self.stage_2(self.stage_1(self.bn_1(self.conv_1_3x3(images)).relu_())))
        return self.classifier(x.mean((2, 3)))


def _convolution(inputs: int, outputs: int, stride: int = 1, side: int = 3, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, stride, padding=side // 2, groups=groups, bias=False)
