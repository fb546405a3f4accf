"""A tracker's preprocessor and adapter, as its user sees them."""

from collections.abc import Mapping
from typing import Any

from pura.tta.preprocessing.preprocessor import Preprocessor


class Adaptation:
    """`tracker.adapter` for a method that corrects frames. It has both parts' signals, and the adapter's attributes."""

    def __init__(self, preprocessor: Preprocessor, adapter: Any) -> None:
        self.preprocessor = preprocessor
        self.adapter = adapter

    def signals(self) -> Mapping[str, float]:
        """What the method has measured of the latest frame."""
        return self.preprocessor.signals() | (self.adapter.signals() if self.adapter else {})

    def __getattr__(self, name: str) -> Any:
        if name == "adapter":  # asked for before it exists, while a copy is being made
            raise AttributeError(name)
        return getattr(self.adapter, name)


def adaptation_of(preprocessor: Preprocessor, adapter: Any) -> Any:
    """The adapter itself, unless the frames are corrected too."""
    return adapter if type(preprocessor) is Preprocessor else Adaptation(preprocessor, adapter)
