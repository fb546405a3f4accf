"""What every encoder gives the heads. The axis of length 2 is visible, then thermal."""

from typing import NamedTuple

from torch import Tensor, nn

from pura.config import Model


class Template(NamedTuple):
    """An embedded template crop."""

    tokens: Tensor  # B × 2 × cells × channels
    size: Tensor  # B × 2 × 2: the target's width and height, as fractions of the crop
    present: Tensor | None = None  # B × 2, in a training batch: the streams that a sample has


class Features(NamedTuple):
    """An encoder's output: a fused map for the box head, and each stream's features for its score head."""

    fused: Tensor  # B × width × H × W
    search: Tensor  # B × 2 × H × W × width
    template: Tensor  # B × 2 × cells × width
    size_prior: Tensor | None  # B × 2 × H × W: the size that the box head corrects, if it does not start from nothing


class Encoder(nn.Module):
    """Crops in, features out. A template is embedded once and serves many frames."""

    stride: int
    backbone: nn.Module
    timm_family: str | None = None  # how the names of the timm models that it can start from begin
    takes_any_streams = False  # whether it takes one stream too, and needs no telling which it is
    normalizes_contrast = False  # of each crop, which leaves `auto` less to do
    frozen_backbones: tuple[str, ...] = ()  # the parts that `test.fast_backbone` runs in bfloat16

    def __init__(self, config: Model) -> None:
        super().__init__()

    @classmethod
    def outside_weights(cls, config: Model) -> dict[str, str]:
        """The digests, by name, of weights that it reads from elsewhere than the tracker's checkpoint."""
        return {}

    def timm_weights(self, name: str) -> dict[str, Tensor]:
        """A pretrained timm model's weights, under the backbone's names."""
        raise NotImplementedError

    def embed(self, crop: Tensor, size: Tensor) -> Template:
        raise NotImplementedError

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        raise NotImplementedError


def split_modalities(crops: Tensor) -> Tensor:
    """B × 6 × H × W to 2B × 3 × H × W."""
    return crops.reshape(-1, 3, *crops.shape[2:])


def unit_length(features: Tensor, dim: int = 1) -> Tensor:
    """Features scaled to length 1 along an axis. `functional.normalize` is much slower on channels-last input."""
    return features * (features.float().square().sum(dim, keepdim=True) + 1e-24).rsqrt()


def conv_bn_relu(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    """A 3 × 3 convolution that keeps the map's size, BatchNorm and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
