"""The base of methods that take gradient steps. They train copies, never the module's own weights."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from pura.errors import PuraError
from pura.tta.parts.call import Call
from pura.tta.parts.nested import map_tensors
from pura.tta.parts.options import NonNegative, by_classes
from pura.tta.parts.whole_module import WholeModule
from pura.tta.traits import Traits


@dataclass(eq=False, repr=False)
class Learner(WholeModule):
    """An adapter that takes gradient steps on `self.weights`, its copies of the layers' scales and shifts.

    A subclass overrides `step`, and calls `self.run(call, self.weights)` and `self.optimizer_step(loss, classes)`.
    """

    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    lr: NonNegative | None = None

    declared = Traits(is_static=False, takes_gradients=True)
    knows_source: ClassVar[bool] = False  # whether it is given statistics of the module's present weights

    def reset(self) -> None:
        if self.knows_source and getattr(self, "_source_changed", False):
            raise PuraError("the module has new weights; remove() the adapter, and compute its source statistics again")
        super().reset()

    def prepare(self) -> None:
        super().prepare()
        self.source = self.starting_weights()
        if not self.source:
            raise PuraError("these layers have no scale or shift to train; choose a method without gradients")
        self.weights = self.copy_of_source("weights")
        trained = [value.requires_grad_() for value in self.weights.values()]
        if self.optimizer == "sgd":
            self._optimizer: torch.optim.Optimizer = torch.optim.SGD(trained, momentum=0.9, foreach=True)
        else:
            kind = torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam
            self._optimizer = kind(trained, foreach=True)

    def step(self, call: Call) -> Any:
        return self.run(call, self.weights)

    def trainable(self) -> dict[str, Tensor]:
        """The scales and shifts of the adapted layers, by their names in the module."""
        return {
            f"{name}.{part}".lstrip("."): getattr(layer, part)
            for name, layer in self.named_layers.items()
            for part in ("weight", "bias")
            if getattr(layer, part, None) is not None
        }

    def starting_weights(self) -> dict[str, Tensor]:
        return {name: value.detach().to(self.dtype) for name, value in self.trainable().items()}

    def copy_of_source(self, role: str) -> dict[str, Tensor]:
        copies = {name: value.clone() for name, value in self.source.items()}
        self.state.update({f"{role}.{name}": value for name, value in copies.items()})
        return copies

    def gradients(self, loss: Tensor) -> tuple[Tensor | None, ...]:
        # autograd.grad leaves the .grad of the module's own parameters alone.
        return torch.autograd.grad(loss, list(self.weights.values()), allow_unused=True)

    def optimizer_step(self, loss: Tensor, classes: int) -> bool:
        """Take one step, unless the gradient is not finite."""
        if not loss.requires_grad:
            raise PuraError("the logits depend on no adapted layer; check layers= and logits=")
        gradients = self.gradients(loss)
        norms = [gradient.norm() for gradient in gradients if gradient is not None]
        if not norms or not torch.stack(norms).norm().isfinite():
            return False
        for value, gradient in zip(self.weights.values(), gradients, strict=True):
            value.grad = gradient
        self._optimizer.param_groups[0]["lr"] = by_classes(self.lr, classes, (1e-3, 1e-3, 5e-4))
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.state["updates"].add_(1)
        return True

    @torch.no_grad()
    def ema_update(self, teacher: dict[str, Tensor], decay: float) -> None:
        """Move a teacher's weights towards the student's."""
        torch.optim.swa_utils.get_ema_multi_avg_fn(decay)(list(teacher.values()), list(self.weights.values()), None)

    def run(self, call: Call, weights: dict[str, Tensor] | None = None) -> Any:
        # The copies are in at least single precision; a half-precision module needs them in its own.
        own = self.trainable()
        return super().run(call, {name: value.to(own[name].dtype) for name, value in (weights or {}).items()})

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"optimizer": copy.deepcopy(self._optimizer.state_dict())}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        # A state may cover the BatchNorm layers alone. They come first, and the others start from the source.
        with torch.inference_mode(False):
            optimizer = map_tensors(Tensor.clone, copy.deepcopy(saved["optimizer"]))  # as tensors that can change
            optimizer["param_groups"][0]["params"] = list(range(len(self.weights)))
            self._optimizer.load_state_dict(optimizer)
