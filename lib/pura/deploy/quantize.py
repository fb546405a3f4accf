"""An exported step's backbones in int8. All else, and the templates, stay in float32."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

from pura.files import write_bytes

_TRANSFORMER_WIDTH = 192


def quantize_backbones(path: Path, examples: Iterable[dict[str, np.ndarray]]) -> None:
    """Rewrites a graph's file. A convolution's ranges come from `examples`; a transformer measures its own."""
    graph = onnx.load(path).graph
    inputs = iter(examples)
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    convolutions = [node.name for node in graph.node if node.op_type == "Conv" and ".backbone.stages." in node.input[1]]
    products = [
        node.name
        for node in graph.node
        if node.op_type == "MatMul" and min(shapes.get(node.input[1]) or [0]) >= _TRANSFORMER_WIDTH
    ]
    logging.disable(logging.WARNING)  # its advice is on steps that are of no use here
    try:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder) / path.name
            scratch.write_bytes(path.read_bytes())
            # With 7-bit weights, sums cannot overflow on processors that lack VNNI.
            options = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
            if convolutions:
                reader = SimpleNamespace(get_next=lambda: next(inputs, None))
                quantization.quantize_static(
                    scratch,
                    scratch,
                    reader,
                    nodes_to_quantize=convolutions,
                    op_types_to_quantize=["Conv"],
                    activation_type=quantization.QuantType.QUInt8,
                    **options,
                )
            if products:
                quantization.quantize_dynamic(scratch, scratch, ["MatMul"], nodes_to_quantize=products, **options)
            write_bytes(path, scratch.read_bytes())
    finally:
        logging.disable(logging.NOTSET)
