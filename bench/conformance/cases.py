"""The node tests that count: those with only tensors, nothing random, and a right result on the CPU provider."""

import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from hexglass.base.files import write_atomically
from hexglass.model.signature import Array, Sample
from hexglass.running.settings import LOG_ONLY_FATAL

AS_IT_STANDS, FROZEN = "as_it_stands", "frozen"
FORMS = (AS_IT_STANDS, FROZEN)
_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial")
# Some cases have the opset that ONNX is still writing, which ONNX Runtime does not load.
_NEWEST_OPSET = 28


@dataclass(frozen=True)
class Case:
    name: str
    model: bytes
    op_types: frozenset[str]
    inputs: Sample
    expected: list[Array]

    def in_form(self, form: str) -> tuple[bytes, Sample]:
        """Frozen, every input but the first is an initialiser, as weights are in a real model."""
        if form == AS_IT_STANDS or len(self.inputs) < 2:
            return self.model, self.inputs
        model = onnx.load_model_from_string(self.model)
        first, *others = self.inputs
        del model.graph.input[1:]
        model.graph.initializer.extend(onnx.numpy_helper.from_array(self.inputs[name], name) for name in others)
        model.ir_version = max(model.ir_version, 4)
        return model.SerializeToString(), {first: self.inputs[first]}


def all_cases() -> list[Case]:
    """Collecting takes a minute, so the result is kept."""
    path = Path.home() / ".cache/hexglass/bench" / f"node-tests-{onnx.__version__}-{ort.__version__}.pickle"
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, pickle.dumps(_collect()))
    cases: list[Case] = pickle.loads(path.read_bytes())
    return cases


def mismatch(actual: list[Any], expected: list[Array]) -> str | None:
    """Integers and booleans must be equal, and floats within 0.001 + 0.01 * (|expected| + median |expected|)."""
    for index, (ours, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (ours.dtype, ours.shape) != (wanted.dtype, wanted.shape):
            return f"output {index} is {ours.dtype}{list(ours.shape)}, not {wanted.dtype}{list(wanted.shape)}"
        if wanted.dtype.kind == "f":
            sizes = np.abs(wanted[np.isfinite(wanted)].astype(np.float64))
            slack = 0.001 + 0.01 * (np.median(sizes) if sizes.size else 0)
            wrong = ~np.isclose(ours.astype(np.float64), wanted, rtol=0.01, atol=slack, equal_nan=True)
        else:
            wrong = np.asarray(ours != wanted)
        if wrong.any():
            example = f"{ours[wrong][0]} for {wanted[wrong][0]}"
            return f"{np.count_nonzero(wrong)} of {wanted.size} values of output {index} are wrong, such as {example}"
    return None


def quiet_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = LOG_ONLY_FATAL
    options.intra_op_num_threads = 1
    return options


def _collect() -> list[Case]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        found = [_as_case(test) for test in collect_testcases()]
    return sorted((case for case in found if case and _passes_on_cpu(case)), key=lambda case: case.name)


def _as_case(test: Any) -> Case | None:
    graph = test.model.graph
    op_types = frozenset(node.op_type for node in graph.node)
    if any(op_type.startswith(_RANDOM_OPS) for op_type in op_types):
        return None
    if not all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output)):
        return None
    for opset in test.model.opset_import:
        opset.version = min(opset.version, _NEWEST_OPSET)
    inputs, outputs = ([_as_array(value) for value in values] for values in test.data_sets[0])
    names = [value.name for value in graph.input]
    return Case(test.name, test.model.SerializeToString(), op_types, dict(zip(names, inputs, strict=True)), outputs)


def _as_array(value: Any) -> Array:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _passes_on_cpu(case: Case) -> bool:
    try:
        session = ort.InferenceSession(case.model, quiet_options(), ["CPUExecutionProvider"], enable_fallback=0)
        return mismatch(session.run(None, case.inputs), case.expected) is None
    except Exception:  # ONNX Runtime's errors share no base class.
        return False
