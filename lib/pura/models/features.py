"""What every encoder gives the heads. The axis of length 2 is visible, then thermal."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from pura.config import Model
from pura.models.options import checked_options
from pura.models.published import renamed


class Template(NamedTuple):
    """An embedded template crop.

    Attributes:
        tokens: B × streams × cells × channels.
        size: B × streams × 2, the target's width and height as fractions of the crop.
        present: In a training batch, B × 2: whether a sample has each stream.
    """

    tokens: Tensor
    size: Tensor
    present: Tensor | None = None


class Features(NamedTuple):
    """An encoder's output: a fused map for the box head, and each stream's features for its score head.

    Attributes:
        fused: B × width × H × W.
        search: B × streams × H × W × width.
        template: B × streams × cells × width.
        size_prior: B × 2 × H × W, a size that the box head corrects. With None, the head predicts it whole.
    """

    fused: Tensor
    search: Tensor
    template: Tensor
    size_prior: Tensor | None


class Encoder(nn.Module):
    """Turns crops into features. A template is embedded once and serves many frames.

    A subclass's annotated attributes that have a value are its options, which `model.options` sets.
    """

    stride: int
    backbone: nn.Module
    timm_family: str | None = None  # how the names of the timm models that it can start from begin
    takes_any_streams = False  # whether it takes one stream too, and needs no telling which it is
    normalizes_contrast = False  # of each crop, which leaves `auto` less to do
    frozen_backbones: tuple[str, ...] = ()  # the parts that `test.fast_backbone` runs in bfloat16
    has_score_heads = True  # without them, the score map's peak is the confidence
    published_names: tuple[tuple[str, str], ...] = ()  # patterns and replacements, from its authors' keys to ours

    def __init__(self, config: Model) -> None:
        super().__init__()
        for name, value in self.options_in(config).items():
            setattr(self, name, value)

    @classmethod
    def options_in(cls, config: Model) -> dict[str, Any]:
        """The values of `model.options`. Raises `PuraError` for an unknown name or a wrong type."""
        return checked_options(cls, Encoder, config.options)

    def begin_epoch(self, epoch: int) -> None:
        """Is told which epoch of training comes next, counted from 1."""

    def pretrained_keys(self) -> set[str]:
        """The backbone's tensors that starting weights must hold. Those that a subclass adds may be new."""
        return set(self.backbone.state_dict())

    def from_published(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Returns the tensors of its authors' checkpoint under the names that they have in our network."""
        return renamed(weights, self.published_names)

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
    """Gives each stream a sample of its own: B × 6 × H × W `crops` become 2B × 3 × H × W."""
    return crops.reshape(-1, 3, *crops.shape[2:])


def unit_length(features: Tensor, dim: int = 1) -> Tensor:
    """Features scaled to length 1 along an axis. `functional.normalize` is much slower on channels-last input."""
    return features * (features.float().square().sum(dim, keepdim=True) + 1e-24).rsqrt()


def conv_bn_relu(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    """A 3 × 3 convolution that keeps the map's size, BatchNorm and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
