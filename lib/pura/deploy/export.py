"""Exporting a tracker. The adaptation's state is an input and an output, so the deployed model keeps adapting."""

import importlib.util
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pura.deploy.bundle import Bundle
from pura.errors import PuraError
from pura.files import atomic, write_bytes
from pura.parameter.pura import TrackerParams
from pura.tracker.factory import build_engine
from pura.tracker.step import FrameStep
from pura.tta.adapter import Adapter
from pura.tta.registry import METHODS, method_named

log = logging.getLogger(__name__)
_OPSET = 18


class _Embedding(nn.Module):
    def __init__(self, step: FrameStep) -> None:
        super().__init__()
        self.step = step

    def forward(self, crop: Tensor, size: Tensor) -> Tensor:
        return self.step.embed(crop, size)


class _StatelessStep(nn.Module):
    def __init__(self, step: FrameStep, adapter: Adapter) -> None:
        super().__init__()
        self.step, self.adapter, self.names = step, adapter, list(adapter.state)

    def forward(
        self, tokens: Tensor, sizes: Tensor, search: Tensor, window: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        self.adapter.bind({name: value.clone() for name, value in zip(self.names, state, strict=True)})
        return self.step(tokens, sizes, search, window), *self.adapter.state.values()


def export_tracker(params: TrackerParams, folder: Path) -> None:
    if not method_named(params.tta).static_step:
        static = ", ".join(name for name, method in METHODS.items() if method.static_step)
        raise PuraError(f"{params.tta} cannot be exported; use one of {static}")
    if params.config.test.precision != "float32":
        raise PuraError("an export is in float32; leave test.precision at that")
    if importlib.util.find_spec("onnxscript") is None:
        raise PuraError("exporting needs the onnx extra; in the checkout, run pip install '.[onnx]'")
    engine, model, bundle = build_engine(params, "cpu"), params.config.model, Bundle(folder)
    crop, search = (
        torch.zeros(1, side, side, 6, dtype=torch.uint8) for side in (model.template_size, model.search_size)
    )
    size, state = torch.full((1, 2, 2), 0.5), dict(engine.adapter.state)
    tokens = engine.step.embed(crop, size).repeat(2, 1, 1, 1)
    inputs = {"tokens": tokens, "sizes": size.repeat(2, 1, 1), "search": search, "window": torch.ones(())}
    inputs |= {f"state.{name}": value for name, value in state.items()}
    outputs = ["estimate", *(f"next.{name}" for name in state)]
    _write(_Embedding(engine.step), {"crop": crop, "size": size}, ["tokens"], bundle.template)
    _write(_StatelessStep(engine.step, engine.adapter), inputs, outputs, bundle.step)
    with atomic(bundle.state) as scratch:
        np.savez(scratch, allow_pickle=False, **{name: value.numpy() for name, value in state.items()})
    test = params.config.test.model_dump(exclude={"checkpoint"})
    bundle.seal({"model": model.model_dump(), "test": test, "tta": params.tta, "options": params.tta_options})


def _write(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], path: Path) -> None:
    log.info("exporting %s", path)
    for talker in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this computer's paths
    write_bytes(path, program.model_proto.SerializeToString())
