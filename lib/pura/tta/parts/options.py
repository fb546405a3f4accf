"""The types of methods' options, which are dataclass fields that pydantic checks."""

from typing import Annotated

from pydantic import AfterValidator, Field


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


Fraction = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Bounds = Annotated[tuple[NonNegative, NonNegative], AfterValidator(_ordered)]
FractionBounds = Annotated[tuple[Fraction, Fraction], AfterValidator(_ordered)]


def by_classes(chosen: float | None, classes: int, published: tuple[float, float, float]) -> float:
    """The user's value, else the one published for 10, 100 or 1,000 classes."""
    return published[(classes > 10) + (classes > 100)] if chosen is None else chosen
