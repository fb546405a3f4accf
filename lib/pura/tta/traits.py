"""The one record of what an adapter needs and can do. Engines, exports and the plugin read nothing else."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    """What an adapter needs, and where it can run.

    Attributes:
        is_static: It reads no tensor's value and takes no gradient, so CUDA graphs and ONNX can hold it.
        takes_gradients: It trains scales and shifts, those of LayerNorm and GroupNorm too.
        is_random: Its results depend on the seed.
        suits_trackers: If not, it works on classifiers only.
        adapts_backbone: A tracker gives it the whole network, and a search region before the template.
        adapts_layers: It takes over normalisation layers.
        watches_frames: A tracker must tell it of each frame's box.
        takes_slots: It also works on a state with a row for each target of a batch.
    """

    is_static: bool = True
    takes_gradients: bool = False
    is_random: bool = False
    suits_trackers: bool = True
    adapts_backbone: bool = False
    adapts_layers: bool = False
    watches_frames: bool = False
    takes_slots: bool = False
