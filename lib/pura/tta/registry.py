"""The methods by name. A class is imported when it is first needed, so a preprocessor never loads torch."""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model

from pura.errors import PuraError, explain, unknown
from pura.registry import Registry

if TYPE_CHECKING:
    from pura.tta.adapter import Adapter
    from pura.tta.preprocessing.preprocessor import Preprocessor

Kind = TypeVar("Kind", bound=type)


def _imported(entry: str | type) -> Any:
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


PREPROCESSORS = Registry[str | type](
    "method",
    {
        "levels": "pura.tta.preprocessing.levels:Levels",
        "auto": "pura.tta.preprocessing.auto:Auto",
    },
    code_of=_imported,
)
ADAPTERS = Registry[str | type](
    "method",
    {
        "none": "pura.tta.adapter:Adapter",
        "bn": "pura.tta.methods.bn:BatchStatistics",
        "adabn": "pura.tta.methods.adabn:AdaBN",
        "pl": "pura.tta.methods.pl:PseudoLabel",
        "tent": "pura.tta.methods.tent:Tent",
        "eta": "pura.tta.methods.eta:Eta",
        "eata": "pura.tta.methods.eata:Eata",
        "cotta": "pura.tta.methods.cotta:Cotta",
        "petal": "pura.tta.methods.petal:Petal",
        "ttac": "pura.tta.methods.ttac:Ttac",
        "lame": "pura.tta.methods.lame:Lame",
        "note": "pura.tta.methods.note:Note",
        "rotta": "pura.tta.methods.rotta:Rotta",
        "robust_bn": "pura.tta.methods.robust_bn:RobustBN",
        "balanced_bn": "pura.tta.methods.balanced_bn:BalancedBN",
        "tribe": "pura.tta.methods.tribe:Tribe",
        "tribe_mean_teacher": "pura.tta.methods.tribe:TribeMeanTeacher",
        "pura": "pura.tta.methods.pura:Pura",
        "anchored": "pura.tta.methods.anchored:Anchored",
        "early_bn": "pura.tta.methods.early_bn:EarlyBN",
    },
    code_of=_imported,
)
# The adapter that stands in for a preprocessor where there is no frame to correct, as on a bare module.
STAND_INS = {"auto": "early_bn"}


def register_method(name: str) -> Callable[[Kind], Kind]:
    """Returns a class decorator that makes an `Adapter` or a `Preprocessor` a method by this name.

    The class's annotated attributes are the method's options. Raises `PuraError` if the name is taken.
    """

    def register(kind: Kind) -> Kind:
        registry = _registry_for(name, kind)
        for either in (PREPROCESSORS, ADAPTERS):
            either.check_is_free(name, kind)
        if "__dataclass_fields__" not in vars(kind):
            dataclasses.dataclass(eq=False, repr=False)(kind)
        registry.add(name, kind)
        return kind

    return register


def _registry_for(name: str, kind: Any) -> Registry[str | type]:
    bases = {f"{base.__module__}:{base.__name__}" for base in getattr(kind, "__mro__", ())}
    if ADAPTERS["none"] in bases:
        return ADAPTERS
    if "pura.tta.preprocessing.preprocessor:Preprocessor" in bases:
        return PREPROCESSORS
    raise PuraError(f"{name}: a method is a subclass of pura.Adapter or of pura.Preprocessor")


def check_is_known(name: str) -> None:
    """Raises `PuraError`, with the nearest name, unless a preprocessor or an adapter has this one."""
    if name not in PREPROCESSORS | ADAPTERS:
        raise unknown("method", name, PREPROCESSORS | ADAPTERS)


def class_named(name: str) -> Any:
    """The class of a preprocessor or an adapter."""
    check_is_known(name)
    return _imported((PREPROCESSORS | ADAPTERS)[name])


def adapter_named(name: str) -> "type[Adapter]":
    """The class of an adapter."""
    return class_named(name)


def preprocessor_named(name: str) -> "type[Preprocessor]":
    """The class of a preprocessor."""
    return class_named(name)


def option_types(kind: type) -> dict[str, Any]:
    """The type of each option of a preprocessor or an adapter."""
    hints = get_type_hints(kind, include_extras=True)
    options = (field.name for field in dataclasses.fields(kind) if field.init)
    return {option: hints[option] for option in options if option != "module"}


def checked_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options of a preprocessor or an adapter, each converted to its type. Raises `PuraError` on a bad one."""
    types = option_types(class_named(name))
    for option in options.keys() - types.keys():
        raise unknown(f"option of {name}", option, types)
    fields: dict[str, Any] = {option: (types[option], ...) for option in options}
    model = create_model(name, __config__=ConfigDict(arbitrary_types_allowed=True), **fields)
    try:
        return dict(model(**options))
    except ValidationError as error:
        raise PuraError(f"{name}: {explain(error.errors()[0])}") from None
