"""The base of methods that read a classifier's features: the input of its last linear layer."""

from typing import Any

from torch import Tensor, nn

from pura.errors import PuraError, unknown
from pura.tta.parts.own_forward import forward_of
from pura.tta.parts.whole_module import WholeModule


class ReadsFeatures(WholeModule):
    """An adapter that keeps the input of the layer `classifier` in each pass."""

    classifier: str | None

    def attach(self) -> None:
        parts = dict(self.module.named_modules())
        name = self.classifier or next((name for name in reversed(parts) if isinstance(parts[name], nn.Linear)), None)
        if name is None:
            raise PuraError("this method reads the last linear layer's input, and there is none; pass classifier=NAME")
        if name not in parts:
            raise unknown("classifier", name, parts)
        self._classify = forward_of(parts[name])
        self.shadow(parts[name], self._remember_features)
        super().attach()

    def take_features(self) -> Tensor:
        """The features of the latest pass. They are let go, since they may hold its graph."""
        return vars(self).pop("_features").flatten(1)

    def _remember_features(self, features: Tensor) -> Any:
        self._features = features
        return self._classify(features)
