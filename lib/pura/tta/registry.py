"""The methods by name."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model
from torch import nn

from pura.errors import PuraError, check_name_is_free, explain, unknown
from pura.tta.adapter import Adapter
from pura.tta.methods.adabn import AdaBN
from pura.tta.methods.anchored import Anchored
from pura.tta.methods.auto import Auto
from pura.tta.methods.balanced_bn import BalancedBN
from pura.tta.methods.bn import BatchStatistics
from pura.tta.methods.cotta import Cotta
from pura.tta.methods.early_bn import EarlyBN
from pura.tta.methods.eata import Eata
from pura.tta.methods.eta import Eta
from pura.tta.methods.lame import Lame
from pura.tta.methods.levels import Levels
from pura.tta.methods.note import Note
from pura.tta.methods.petal import Petal
from pura.tta.methods.pl import PseudoLabel
from pura.tta.methods.pura import Pura
from pura.tta.methods.robust_bn import RobustBN
from pura.tta.methods.rotta import Rotta
from pura.tta.methods.tent import Tent
from pura.tta.methods.tribe import Tribe, TribeMeanTeacher
from pura.tta.methods.ttac import Ttac

Method = TypeVar("Method", bound=type[Adapter])
METHODS: dict[str, type[Adapter]] = {
    "none": Adapter,
    "bn": BatchStatistics,
    "adabn": AdaBN,
    "pl": PseudoLabel,
    "tent": Tent,
    "eta": Eta,
    "eata": Eata,
    "cotta": Cotta,
    "petal": Petal,
    "ttac": Ttac,
    "lame": Lame,
    "note": Note,
    "rotta": Rotta,
    "robust_bn": RobustBN,
    "balanced_bn": BalancedBN,
    "tribe": Tribe,
    "tribe_mean_teacher": TribeMeanTeacher,
    "pura": Pura,
    "anchored": Anchored,
    "early_bn": EarlyBN,
    "levels": Levels,
    "auto": Auto,
}


def register_method(name: str) -> Callable[[Method], Method]:
    """A class decorator that makes an `Adapter` a method by this name. Its annotated attributes are its options."""

    def register(method: Method) -> Method:
        if not (isinstance(method, type) and issubclass(method, Adapter)):
            raise PuraError(f"{name}: a method is a subclass of pura.Adapter")
        check_name_is_free(name, method, METHODS.get(name.lower()))
        if "__dataclass_fields__" not in vars(method):
            dataclasses.dataclass(eq=False, repr=False)(method)
        METHODS[name.lower()] = method
        return method

    return register


def method_named(name: str) -> type[Adapter]:
    if name.lower() not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name.lower()]


def option_types(method: type[Adapter]) -> dict[str, Any]:
    hints = get_type_hints(method, include_extras=True)
    return {
        field.name: hints[field.name] for field in dataclasses.fields(method) if field.init and field.name != "module"
    }


def checked_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """They also arrive as text, from config files and command lines."""
    types = option_types(method_named(name))
    for key in options.keys() - types.keys():
        raise unknown(f"option of {name}", key, types)
    fields: dict[str, Any] = {key: (types[key], ...) for key in options}
    try:
        return dict(create_model(name, __config__=ConfigDict(arbitrary_types_allowed=True), **fields)(**options))
    except ValidationError as error:
        raise PuraError(f"{name}: {explain(error.errors()[0])}") from None


def check_needs_no_frames(name: str) -> None:
    if method_named(name).input_stage and not method_named(name).adapts_layers:
        raise PuraError(f"{name} corrects a tracker's frames, and leaves a module alone; use it with adapt_tracker")


def adapt(module: nn.Module, method: str = "pura", **options: Any) -> Adapter:
    """Make `module` adapt to its inputs from now on, in place. Call it as before.

    `layers` chooses BatchNorm layers by name pattern; the other options are the method's own.
    Call `reset()` on the result at each new sequence, and `remove()` to undo everything.
    """
    if not isinstance(module, nn.Module):
        raise PuraError(f"adapt takes a torch module, not a {type(module).__name__}; for a tracker, use adapt_tracker")
    check_needs_no_frames(method)
    return method_named(method)(module, **checked_options(method, options))
