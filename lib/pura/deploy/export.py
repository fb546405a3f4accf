"""Exporting a tracker. The adaptation's state is an input and an output, so the deployed model keeps adapting."""

import importlib.util
import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pura.datasets.synthetic import generate
from pura.deploy.bundle import Bundle
from pura.engine.step import FrameStep
from pura.engine.torch_engine import TorchEngine
from pura.errors import PuraError, needs_extra
from pura.files import atomic, one_writer, write_bytes
from pura.media.images import join_modalities
from pura.parameter.pura import TrackerParams
from pura.tracker.crops import Region
from pura.tracker.own import OwnTracker
from pura.tta.adapter import Adapter
from pura.tta.registry import ADAPTERS, PREPROCESSORS, adapter_named

log = logging.getLogger(__name__)
_OPSET = 18


class _Stateless(nn.Module):
    """One of the step's methods, with the adaptation's state as further inputs."""

    def __init__(self, step: FrameStep, adapter: Adapter, is_template: bool) -> None:
        super().__init__()
        self.step, self.adapter, self.is_template = step, adapter, is_template
        self.names = list(adapter.state)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given, state = inputs[: -len(self.names)], inputs[-len(self.names) :]
        self.adapter.bind({name: value.clone() for name, value in zip(self.names, state, strict=True)})
        if self.is_template:
            return (self.step.embed(*given),)
        estimate = self.step(*given)[0]
        return estimate, *self.adapter.state.values()


def export_tracker(params: TrackerParams, folder: Path, int8: bool = False, overwrite: bool = False) -> None:
    """Writes the tracker's graphs, first state and settings into `folder`. `int8` quantizes its frozen backbones."""
    bundle = Bundle(folder)
    if bundle.record.exists() and not overwrite:
        raise PuraError(f"{folder}: holds an export; choose another --output_dir, or add --overwrite")
    method = params.method
    if not method.adapter_class.has_static_step(method.options):
        static = ", ".join([*(name for name in ADAPTERS if adapter_named(name).has_static_step({})), *PREPROCESSORS])
        raise PuraError(f"{method.method} cannot be exported like this; use one of {static}, at its usual interval")
    if params.config.test.precision != "float32":
        raise PuraError("an export is in float32; leave test.precision at that")
    if importlib.util.find_spec("onnxscript") is None:
        raise needs_extra("exporting", "onnx")
    config = params.config.model_copy(deep=True)
    config.test.pack_weights = False  # a graph cannot hold packed weights
    engine = OwnTracker(replace(params, config=config)).build_engine("cpu")
    streams = [2, 1] if engine.takes_any_streams else [2]
    with one_writer(folder):
        for count in streams:
            state = _write_graphs(engine, count, *bundle.graphs(count), int8)
        with atomic(bundle.state) as scratch:
            np.savez(scratch, **state)
        settings = {
            "config": params.name,
            "trained_on": OwnTracker(params).trained_on(),
            "model": config.model.model_dump(exclude={"backbone"}),
            "test": config.test.model_dump(exclude={"checkpoint", "fast_backbone", "pack_weights"}),
            "streams": streams,
            "int8": int8,
            "tta": method.method,
            "options": method.options,
            "first_search": engine.adapter.traits.adapts_backbone,
            "preprocessor": method.preprocessor,
            "preprocessor_options": method.options_of(method.preprocessor),
            "normalizes_contrast": engine.network.encoder.normalizes_contrast,
        }
        bundle.seal(settings)


def _write_graphs(engine: TorchEngine, streams: int, template: Path, step: Path, int8: bool) -> dict[str, Any]:
    """Returns the state at the start of a sequence."""
    model = engine.network.config
    adapter = engine.adapter
    crop, search = (
        torch.zeros(1, side, side, 3 * streams, dtype=torch.uint8) for side in (model.template_size, model.search_size)
    )
    adapter.reset()
    state = dict(adapter.state)
    named = {f"state.{name}": value for name, value in state.items()}
    tokens = engine.tokens[:, 0, :streams].clone()
    sizes = engine.sizes[:, 0, :streams].clone()
    _write(
        _Stateless(engine.step, adapter, True), {"crop": crop, "size": sizes[:1].clone(), **named}, ["tokens"], template
    )
    inputs = {"tokens": tokens, "sizes": sizes, "search": search, "window": torch.ones(()), **named}
    _write(_Stateless(engine.step, adapter, False), inputs, ["estimate", *(f"next.{name}" for name in state)], step)
    if int8:
        from pura.deploy.quantize import quantize_backbones

        log.info("quantizing %s", step)
        fixed = {name: value.numpy() for name, value in inputs.items()}
        quantize_backbones(
            step, (fixed | {"search": crop[None, ..., : 3 * streams]} for crop in _crops(model.search_size))
        )
    return {name: value.numpy() for name, value in state.items()}


def _crops(side: int) -> Iterator[np.ndarray]:
    """Crops to calibrate on. The network normalises their contrast, so generated ones span the real ranges."""
    for seed in range(4):
        for index, (visible, thermal, box) in enumerate(generate(6, seed)):
            frame = join_modalities(*((visible, thermal) if seed % 2 else (thermal, visible)))
            yield Region.around(box, 2 + index).cut_smoothly(frame, side)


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
    graph = program.model.graph
    for value in list(graph.inputs):
        if outputs == ["tokens"] and str(value.name).startswith("state.") and not value.uses():
            graph.inputs.remove(value)  # most methods leave the template alone
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this computer's paths
    write_bytes(path, program.model_proto.SerializeToString())
