"""A method's options are its dataclass fields. They also arrive as text, from config files and command lines."""

import dataclasses
import math
from typing import Any

from pura.errors import PuraError, unknown


def number(default: float | None, low: float = 0, high: float = math.inf) -> Any:
    """A real option. A default of None is settled later, by the number of classes."""
    return dataclasses.field(default=default, metadata={"type": float, "range": (low, high)})


def whole(default: int, low: int = 0, high: float = math.inf) -> Any:
    return dataclasses.field(default=default, metadata={"type": int, "range": (low, high)})


def bounds(default: tuple[float, float] | None, high: float = math.inf) -> Any:
    return dataclasses.field(default=default, metadata={"type": tuple, "range": (0, high)})


def one_of(default: Any, *others: Any) -> Any:
    return dataclasses.field(default=default, metadata={"choices": (default, *others)})


def by_classes(chosen: float | None, classes: int, published: tuple[float, float, float]) -> float:
    """The user's value, else the one published for 10, 100 or 1,000 classes."""
    return published[(classes > 10) + (classes > 100)] if chosen is None else chosen


def checked_options(method: Any, name: str, options: dict[str, Any]) -> dict[str, Any]:
    fields = {field.name: field for field in dataclasses.fields(method) if field.name != "module"}
    for key in options.keys() - fields.keys():
        raise unknown(f"option of {name}", key, fields)
    return {key: _checked(f"{name}: {key}", fields[key], value) for key, value in options.items()}


def _checked(label: str, field: dataclasses.Field[Any], value: Any) -> Any:
    rule = field.metadata
    if "choices" in rule and value not in rule["choices"]:
        raise PuraError(f"{label} must be {' or '.join(map(str, rule['choices']))}, not {value!r}")
    if "type" not in rule or (value is None and field.default is None):
        return value
    low, high = rule["range"]
    try:
        numbers = [float(part) for part in value] if rule["type"] is tuple else [float(value)]
    except (TypeError, ValueError):
        numbers = [math.nan]
    in_range = all(math.isfinite(part) and low <= part <= high for part in numbers)
    if rule["type"] is tuple and in_range and len(numbers) == 2 and numbers[0] <= numbers[1]:
        return tuple(numbers)
    if in_range and (rule["type"] is float or (rule["type"] is int and numbers[0].is_integer())):
        return rule["type"](numbers[0])
    kind = {float: "a number", int: "a whole number", tuple: "a lower and an upper bound"}[rule["type"]]
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    raise PuraError(f"{label} must be {kind} {span}, not {value!r}")
