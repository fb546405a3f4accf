"""Test-time adaptation for RGB-T tracking.

Names are imported on first use: scoring must not load torch, and the plugin must load neither timm nor OpenCV.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pura.errors import PuraError

if TYPE_CHECKING:
    from pura.data.images import join_modalities
    from pura.deploy.runtime import load_onnx_tracker
    from pura.footage.thermal import ThermalView
    from pura.tracker.adaptation import adapt_tracker
    from pura.tracker.factory import load_tracker
    from pura.tta.adapter import Adapter
    from pura.tta.methods.petal import weight_posterior
    from pura.tta.methods.ttac import feature_gaussians
    from pura.tta.registry import adapt, register_method

__all__ = [
    "Adapter",
    "PuraError",
    "ThermalView",
    "adapt",
    "adapt_tracker",
    "feature_gaussians",
    "join_modalities",
    "load_onnx_tracker",
    "load_tracker",
    "register_method",
    "weight_posterior",
]
_HOMES = {
    "ThermalView": "pura.footage.thermal",
    "feature_gaussians": "pura.tta.methods.ttac",
    "weight_posterior": "pura.tta.methods.petal",
    "Adapter": "pura.tta.adapter",
    "register_method": "pura.tta.registry",
    "adapt": "pura.tta.registry",
    "adapt_tracker": "pura.tracker.adaptation",
    "join_modalities": "pura.data.images",
    "load_onnx_tracker": "pura.deploy.runtime",
    "load_tracker": "pura.tracker.factory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pura' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
