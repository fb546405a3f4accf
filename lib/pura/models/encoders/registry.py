"""The encoders, by the name that `model.encoder` gives."""

from pura.errors import unknown
from pura.models.encoders.dual import DualEncoder
from pura.models.encoders.gated import GatedEncoder
from pura.models.encoders.matching import MatchingEncoder
from pura.models.encoders.vit import VitEncoder
from pura.models.features import Encoder

ENCODERS: dict[str, type[Encoder]] = {
    "vit": VitEncoder,
    "matching": MatchingEncoder,
    "gated": GatedEncoder,
    "dual": DualEncoder,
}


def encoder_named(name: str) -> type[Encoder]:
    if name not in ENCODERS:
        raise unknown("model.encoder", name, ENCODERS)
    return ENCODERS[name]
