"""The methods by name."""

from typing import Any

from torch import nn

from pura.errors import PuraError, unknown
from pura.tta.adabn import AdaBN
from pura.tta.adapter import Adapter
from pura.tta.anchored import Anchored
from pura.tta.balanced_bn import BalancedBN
from pura.tta.bn import BatchStatistics
from pura.tta.cotta import Cotta
from pura.tta.eata import Eata
from pura.tta.eta import Eta
from pura.tta.lame import Lame
from pura.tta.note import Note
from pura.tta.options import checked_options
from pura.tta.pl import PseudoLabel
from pura.tta.pura import Pura
from pura.tta.rotta import Rotta
from pura.tta.tent import Tent
from pura.tta.tribe import Tribe

METHODS: dict[str, type[Adapter]] = {
    "none": Adapter,
    "bn": BatchStatistics,
    "adabn": AdaBN,
    "pl": PseudoLabel,
    "tent": Tent,
    "eta": Eta,
    "eata": Eata,
    "cotta": Cotta,
    "lame": Lame,
    "note": Note,
    "rotta": Rotta,
    "balanced_bn": BalancedBN,
    "tribe": Tribe,
    "pura": Pura,
    "anchored": Anchored,
}


def method_named(name: str) -> type[Adapter]:
    if name.lower() not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name.lower()]


def check_suits_trackers(name: str) -> None:
    if not method_named(name).for_trackers:
        suited = ", ".join(other for other, method in METHODS.items() if method.for_trackers)
        raise PuraError(f"{name} works on classifiers only; on a tracker, use one of {suited}")


def adapt(module: nn.Module, method: str = "pura", **options: Any) -> Adapter:
    """Make `module` adapt to its inputs from now on, in place. Call it as before.

    `layers` chooses BatchNorm layers by name pattern; the other options are the method's own.
    Call `reset()` on the result at each new sequence, and `remove()` to undo everything.
    """
    if not isinstance(module, nn.Module):
        raise PuraError(f"adapt takes a torch module, not a {type(module).__name__}; for a tracker, use adapt_tracker")
    chosen = method_named(method)
    return chosen(module, **checked_options(chosen, method, options))
