"""What both stages' actors share."""

from typing import NamedTuple

from torch import Tensor, nn

from pura.config import Train
from pura.models.box_head import BoxMaps
from pura.models.features import Features
from pura.models.network import Network
from pura.models.normalize import Normalize
from pura_train.data.sampler import Sample


class Outcome(NamedTuple):
    """What an actor makes of a batch.

    Attributes:
        loss: The scalar that is minimised.
        measures: Further scalars for the logs, by name.
        boxes: B × 4, the cx, cy, w, h that TensorBoard's images show beside the label.
    """

    loss: Tensor
    measures: dict[str, Tensor]
    boxes: Tensor


class Actor(nn.Module):
    """Turns a batch into a loss, and decides which part of the network trains."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.normalize = Normalize(network.config)

    @classmethod
    def from_config(cls, network: Network, config: Train) -> "Actor":
        """The actor as an experiment's `train` section asks for it."""
        return cls(network)

    def predict(self, batch: Sample) -> tuple[BoxMaps, Features]:
        """The box head's maps and the encoder's features for a batch."""
        encoder = self.network.encoder
        present = {"present": batch.present} if encoder.takes_any_streams else {}
        first = encoder.embed(self.normalize(batch.first), batch.first_size, **present)
        online = encoder.embed(self.normalize(batch.online), batch.online_size, **present)
        return self.network(first, online, self.normalize(batch.search))

    def forward(self, batch: Sample) -> Outcome:
        raise NotImplementedError

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """The parameters that this stage trains, by their names in the network."""
        raise NotImplementedError
