"""The fewest cycles that the estimate could give a model."""

import math

import onnx

from hexglass.model.loading import Model
from hexglass.model.signature import Sample
from hexglass.running.work import work_by_value

# The rates that chains of FullyConnected and of Conv reach in the estimate, in FP16.
_BYTES_PER_CYCLE, _MULTIPLY_ADDS_PER_CYCLE = 30.7, 2048
_PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul", "MatMulInteger", "MatMulNBits")
_LOOKUPS = ("DequantizeLinear", "Gather")


def floor_cycles(model: Model, sample: Sample) -> int:
    """The longer of fetching inputs and weights, and of multiplying. Floats count as FP16, and tables not at all."""
    inferred = Model(onnx.shape_inference.infer_shapes(model.proto, data_prop=True))
    graph = inferred.proto.graph
    looked_up = {node.input[0] for node in graph.node if node.op_type == "Gather"}
    looked_up |= {node.input[0] for node in graph.node if node.op_type in _LOOKUPS and node.output[0] in looked_up}
    fetched = sum(array.nbytes for array in sample.values())
    for tensor in graph.initializer:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        fetched += (
            0 if tensor.name in looked_up else math.prod(tensor.dims) * (2 if dtype.kind == "f" else dtype.itemsize)
        )
    work = work_by_value(inferred)
    products = sum(
        work[node.output[0]].operations for node in graph.node if node.op_type in _PRODUCTS and node.output[0]
    )
    # Integers multiply faster, at a rate that depends on their width.
    is_quantised = any(node.op_type == "QuantizeLinear" for node in graph.node)
    return round(max(fetched / _BYTES_PER_CYCLE, 0 if is_quantised else products / _MULTIPLY_ADDS_PER_CYCLE))
