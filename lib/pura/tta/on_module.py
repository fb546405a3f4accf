"""Adapting a bare torch module."""

import logging
from dataclasses import replace
from typing import Any

from torch import nn

from pura.errors import PuraError
from pura.tta.adapter import Adapter
from pura.tta.parts.early_layers import has_batch_norm_only_after_a_transformer
from pura.tta.spec import MethodSpec
from pura.tta.syntax import read_method

log = logging.getLogger(__name__)


def adapt(module: nn.Module, method: str = "pura", **options: Any) -> Adapter:
    """Makes `module` adapt to its inputs from now on, in place. Call it as before.

    Args:
        module: A torch module with BatchNorm layers. Methods with gradients also take LayerNorm and GroupNorm.
        method: A name, with or without options, such as `"pura"` or `"pura:momentum=0.05"`.
        options: The method's options. `layers` chooses layers by shell pattern.

    Returns:
        The adapter. Call its `reset()` at each new sequence, and `remove()` to undo everything.

    Raises:
        PuraError: If the method or an option is unknown, or if the module has nothing to adapt.
    """
    if not isinstance(module, nn.Module):
        raise PuraError(f"adapt takes a torch module, not a {type(module).__name__}; for a tracker, use adapt_tracker")
    spec = read_method(method)
    return method_for_module(replace(spec, options=spec.options | options), module).attach(module)


def method_for_module(spec: MethodSpec, module: nn.Module) -> MethodSpec:
    """The method to run on a module, whose frames cannot be corrected. Raises `PuraError` if there is none."""
    on_module = spec.without_frames()
    if on_module is None:
        problem = f"{spec.preprocessor} corrects a tracker's frames, and leaves a module alone"
        raise PuraError(f"{problem}; use it with adapt_tracker")
    on_module.checked()
    if spec.preprocessor and "layers" not in spec.options and has_batch_norm_only_after_a_transformer(module):
        log.warning("%s leaves this transformer alone; adapt_tracker corrects its frames instead", spec.preprocessor)
        return MethodSpec(spec.label)
    return on_module
