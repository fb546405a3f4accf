"""Test-time adaptation for RGB-T tracking.

Names are imported on first use: scoring must not load torch, and the plugin must load neither timm nor OpenCV.
"""

import importlib
from typing import TYPE_CHECKING, Any

from pura.errors import PuraError
from pura.version import __version__

if TYPE_CHECKING:
    from pura.config import Model
    from pura.datasets.benchmark import Benchmark
    from pura.datasets.layouts import Layout
    from pura.datasets.registry import register_benchmark
    from pura.datasets.rules import MPR, MSR, NPR, PR, SR, Measure, Rule
    from pura.deploy.runtime import load_onnx_tracker
    from pura.footage.thermal import ThermalView
    from pura.footage.watch import CameraWatch
    from pura.media.images import join_modalities
    from pura.models.encoders.ostrack import SeparateStreamsVit
    from pura.models.encoders.registry import register_encoder
    from pura.models.encoders.vit import VitEncoder
    from pura.models.encoders.vit_any import AnyStreamVitEncoder
    from pura.models.features import Encoder, Features, Template, split_modalities
    from pura.models.tokens import Tokens, as_map
    from pura.naming import load_tracker
    from pura.tracker.external.adapted import adapt_tracker
    from pura.tracker.inspector import FrameMaps, Inspector
    from pura.tta.adapter import Adapter
    from pura.tta.methods.petal import weight_posterior
    from pura.tta.methods.pura import Pura
    from pura.tta.methods.ttac import feature_gaussians
    from pura.tta.norms import moments, moments_of_each, normalize_by_batch, normalize_with, source_statistics
    from pura.tta.on_module import adapt
    from pura.tta.parts.call import Call
    from pura.tta.parts.learner import Learner
    from pura.tta.parts.options import Count, Fraction, NonNegative
    from pura.tta.parts.whole_module import WholeModule, entropy
    from pura.tta.preprocessing.auto import Auto
    from pura.tta.preprocessing.levels import Levels
    from pura.tta.preprocessing.preprocessor import Preprocessor
    from pura.tta.registry import register_method
    from pura.tta.tracked_frame import TrackedFrame

_MODULES = {
    "config": "Model",
    "media.images": "join_modalities",
    "datasets.layouts": "Layout",
    "datasets.benchmark": "Benchmark",
    "datasets.registry": "register_benchmark",
    "datasets.rules": "MPR MSR NPR PR SR Measure Rule",
    "deploy.runtime": "load_onnx_tracker",
    "footage.thermal": "ThermalView",
    "footage.watch": "CameraWatch",
    "models.encoders.ostrack": "SeparateStreamsVit",
    "models.encoders.registry": "register_encoder",
    "models.encoders.vit": "VitEncoder",
    "models.encoders.vit_any": "AnyStreamVitEncoder",
    "models.tokens": "Tokens as_map",
    "models.features": "Encoder Features Template split_modalities",
    "tta.on_module": "adapt",
    "tta.registry": "register_method",
    "naming": "load_tracker",
    "tta.preprocessing.auto": "Auto",
    "tta.preprocessing.levels": "Levels",
    "tta.preprocessing.preprocessor": "Preprocessor",
    "tracker.external.adapted": "adapt_tracker",
    "tracker.inspector": "FrameMaps Inspector",
    "tta.adapter": "Adapter",
    "tta.methods.petal": "weight_posterior",
    "tta.methods.pura": "Pura",
    "tta.methods.ttac": "feature_gaussians",
    "tta.norms": "moments moments_of_each normalize_by_batch normalize_with source_statistics",
    "tta.parts.call": "Call",
    "tta.parts.learner": "Learner",
    "tta.parts.options": "Count Fraction NonNegative",
    "tta.parts.whole_module": "WholeModule entropy",
    "tta.tracked_frame": "TrackedFrame",
}
_HOMES = {name: f"pura.{module}" for module, names in _MODULES.items() for name in names.split()}
__all__ = ["PuraError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pura' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
