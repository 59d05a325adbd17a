"""How far one correct step in FP16 may be from the exact result."""

import math

import numpy as np

from hexglass.model.signature import Array

ROUNDING = 2.0**-10
_UNDERFLOW = 2.0**-23
_WHOLE_NUMBERS = 2048

MOVERS = frozenset(
    "Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Pad Reshape ReverseSequence ScatterND Slice "  # noqa: SIM905
    "SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze".split()
)
_SELECTORS = frozenset(
    "Abs Ceil Clip Floor GlobalMaxPool Max MaxPool Min Neg ReduceMax ReduceMin Relu Round Sign TopK Where".split()  # noqa: SIM905
)
# HTP reads these from tables, whose error does not shrink with the result.
_TABLES = frozenset(
    "Celu Cos Elu Erf Gelu GRU HardSigmoid Log LogSoftmax LSTM Mish RNN Selu Sigmoid Sin Softplus".split()  # noqa: SIM905
)
_TABLE_ERROR = 0.001
_ELEMENTWISE = frozenset("DequantizeLinear Div LeakyRelu Mul Pow PRelu Reciprocal Sqrt Tanh".split())  # noqa: SIM905


def rms(x: Array) -> float:
    return math.sqrt(np.mean(np.square(x, dtype=np.float64)))


def _size_of_terms(op_type: str, operands: list[Array], result: Array) -> Array | float:
    """A sum's rounding goes with its terms, which may be far larger than it is."""
    x = operands[0]
    match op_type:
        case "Add" | "Sub":
            return np.asarray(np.maximum(np.abs(x), np.abs(operands[1])))
        case "MatMul" | "Gemm":
            return rms(x) * rms(operands[1]) * math.sqrt(x.shape[-1])
        case "Conv":
            return rms(x) * rms(operands[1]) * math.sqrt(operands[1][0].size)
        # These may round their input once more, which their steepness magnifies.
        case "Exp" | "Softmax":
            return np.asarray(np.maximum(np.abs(result * x), rms(result) * (op_type == "Softmax")))
        case "GridSample":
            return rms(x) * int(max(x.shape[2:])) / 4
        case "ReduceSum":
            return rms(x) * math.sqrt(x.size / result.size)
        case "ReduceMean" | "GlobalAveragePool" | "AveragePool":
            return rms(x) * math.sqrt(result.size / x.size)
    return 0 if op_type in _ELEMENTWISE else rms(result)


def noise_of(op_type: str, operands: list[Array], result: Array, *, can_underflow: bool) -> Array | None:
    """For each element of the result. None if the step is exact."""
    if result.dtype.kind != "f" or op_type in MOVERS or op_type in _SELECTORS:
        return None
    if op_type == "Cast" and np.abs(result).max() <= _WHOLE_NUMBERS:
        return None
    size = ROUNDING * np.maximum(np.abs(result), _size_of_terms(op_type, operands, result))
    return np.asarray(size + _TABLE_ERROR * (op_type in _TABLES) + _UNDERFLOW * can_underflow, np.float32)
