"""The encoders, by the name that `model.encoder` gives."""

from collections.abc import Callable
from typing import TypeVar

from pura.errors import PuraError
from pura.models.encoders.bat import BatEncoder
from pura.models.encoders.dual import DualEncoder
from pura.models.encoders.gated import GatedEncoder
from pura.models.encoders.matching import MatchingEncoder
from pura.models.encoders.mplt import MpltEncoder
from pura.models.encoders.ostrack import OSTrackEncoder
from pura.models.encoders.sutrack import SuTrackEncoder
from pura.models.encoders.tbsi import TbsiEncoder
from pura.models.encoders.vipt import ViptEncoder
from pura.models.encoders.vit import VitEncoder
from pura.models.encoders.vit_any import AnyStreamVitEncoder
from pura.models.features import Encoder
from pura.registry import Registry

Kind = TypeVar("Kind", bound=type[Encoder])
ENCODERS = Registry[type[Encoder]](
    "model.encoder",
    {
        "vit": VitEncoder,
        "vit_any": AnyStreamVitEncoder,
        "matching": MatchingEncoder,
        "gated": GatedEncoder,
        "dual": DualEncoder,
        "ostrack": OSTrackEncoder,
        "vipt": ViptEncoder,
        "bat": BatEncoder,
        "tbsi": TbsiEncoder,
        "mplt": MpltEncoder,
        "sutrack": SuTrackEncoder,
    },
)


def register_encoder(name: str) -> Callable[[Kind], Kind]:
    """A class decorator that makes an `Encoder` a value of `model.encoder`."""

    def register(encoder: Kind) -> Kind:
        if not (isinstance(encoder, type) and issubclass(encoder, Encoder)):
            raise PuraError(f"{name}: an encoder is a subclass of pura.Encoder")
        ENCODERS.add(name, encoder)
        return encoder

    return register
