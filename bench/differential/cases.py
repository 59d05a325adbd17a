"""From a seed to its graph, its inputs, and the way in which it is run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from bench.differential import catalogue, sizes, tiny
from bench.differential.building import INTEGERS, Builder, UnfitError, cpu_session, need
from bench.differential.catalogue import Entry
from bench.differential.halving import Halver
from bench.differential.noise import MOVERS
from bench.differential.quantising import Quantiser, WeightQuantiser
from bench.differential.values import Value
from hexglass.model.signature import Sample

T = TypeVar("T")

_FAMILIES = {"tiny": 8, "layer": 42, "pair": 32, "block": 18}
_FORMS = {"float": 45, "float16": 5, "qdq8": 18, "qdq16": 14, "weights": 4, "integer": 9, "operators": 5}
_FORMS_FOR_V68 = ("qdq8", "qdq16", "integer", "operators")
_WAYS = {"default": 70, "saved": 8, "plain": 8, "mode 3": 14}
_OPTIONS = {"plain": {"disable_rewrites": "all"}, "mode 3": {"htp_graph_finalization_optimization_mode": "3"}}
# The most elements of an input, and the most work for a graph. Few graphs are large, since those take most of the time.
_BUDGETS = {(6_000, 0.15): 35, (25_000, 0.25): 45, (80_000, 0.5): 17, (300_000, 1.5): 3}
_ATTEMPTS = 40


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feed: Sample
    outputs: list[Value]
    family: str
    form: str
    layers: list[str]
    way: str
    options: dict[str, str]


def _weighted(random: np.random.Generator, weights: dict[T, Any]) -> T:
    shares = np.array(list(weights.values()), float)
    return list(weights)[random.choice(len(shares), p=shares / shares.sum())]


def _entry(random: np.random.Generator, entries: Sequence[Entry]) -> Entry:
    return _weighted(random, {entry: entry.weight for entry in entries})


def _entries(random: np.random.Generator, family: str, form: str) -> list[Entry]:
    count = {"tiny": 0, "layer": 1, "pair": 2, "block": 4}[family]
    if form == "integer":
        return [_entry(random, catalogue.ON_INTEGERS) for _ in range(count)]
    if form == "operators":
        first = _entry(random, catalogue.ON_BYTES + catalogue.ON_FLOATS_WITH_INTEGER_WEIGHTS)
        return [first] + [_entry(random, catalogue.LAYERS)] * (family == "pair")
    if family == "block":
        return [_entry(random, catalogue.BLOCKS)]
    if form == "weights":
        return [_entry(random, catalogue.PRODUCTS)] + [_entry(random, catalogue.LAYERS)] * (family == "pair")
    return [_entry(random, catalogue.LAYERS) for _ in range(count)]


def _builder(random: np.random.Generator, form: str, most_elements: int, most_work: float) -> Builder:
    opset = _weighted(random, {17: 0 if form == "qdq16" else 3, 21: 5, 23: 2})
    arguments = random, opset, most_elements, most_work
    weight_type = _weighted(random, {np.int8: 6, np.uint8: 3, np.int16: form == "qdq16", np.uint16: form == "qdq16"})
    if form == "float16":
        return Halver(*arguments)
    if form == "weights":
        return WeightQuantiser(*arguments, weight_type=weight_type)
    if form in ("qdq8", "qdq16"):
        types: dict[type, int] = {np.uint8: 3, np.int8: 1} if form == "qdq8" else {np.uint16: 5, np.int16: 1}
        return Quantiser(*arguments, activation_type=_weighted(random, types), weight_type=weight_type)
    return Builder(*arguments)


def _first_value(net: Builder, form: str, entry: Entry, most_elements: int) -> Value:
    shape = sizes.fitted(net, entry.extents(net), most_elements)
    if entry in catalogue.ON_BYTES:
        dtype = net.pick(np.uint8, np.uint8, np.int8)
        return net.input((net.random.normal(0, 30, shape).clip(-128, 127) + 128 * (dtype == np.uint8)).astype(dtype))
    if form == "integer":
        array = net.draw(shape, net.pick(*INTEGERS))
        if array.itemsize > 1 and net.chance(0.1):
            array.flat[net.between(0, array.size - 1)] = net.pick(10**9, 2**30, -(2**31))
        return net.input(array)
    scale = net.pick(*[1] * 8, 0.1, 0.3, 4, 10, 60)
    array = net.draw(shape, scale=scale, mean=scale * net.pick(0, 0, 0, 0.5))
    return net.input(np.maximum(array, 0) if net.chance(0.1) else array)


def _chain(net: Builder, form: str, entries: list[Entry], most_elements: int) -> list[Value]:
    """Returns the outputs. Now and then an inner value is one of them, which a fusion must not swallow."""
    y = _first_value(net, form, entries[0], max(2000, most_elements // max(entry.steps for entry in entries)))
    net.results.clear()
    for entry in entries:
        need(form in ("integer", "operators") or y.is_float)
        y = entry.build(net, y)
    need(y.can_be_judged)
    if isinstance(net, Quantiser) and net.chance(0.03):
        return [net.saturated(y)]
    inner = net.pick(y, *net.results)
    return [y, inner] if inner.name != y.name and net.chance(0.15) and inner.can_be_judged else [y]


def _chip(random: np.random.Generator, form: str) -> dict[str, str]:
    """soc_model 35 is a v68 and 64 a v73 without floats, and with a quarter of the others' memory."""
    generations = {69: 2, 73: 4, 75: 2, 79: 2, 81: 3}
    if form in _FORMS_FOR_V68 and random.random() < 0.25:
        small = {("soc_model", "35"): 2, ("soc_model", "64"): 1} if form.startswith("qdq") else {}
        return dict([_weighted(random, {("htp_arch", "68"): 3, **small})])
    return {"htp_arch": str(_weighted(random, generations))}


def _only_moves(model: onnx.ModelProto) -> bool:
    """By default such a model stays on the CPU, with the quantisation of its inputs and outputs."""
    return {node.op_type for node in model.graph.node} <= {*MOVERS, "QuantizeLinear", "DequantizeLinear"}


def _survives_optimisation(model: onnx.ModelProto, feed: Sample, outputs: list[Value]) -> bool:
    """ONNX Runtime's basic optimisations come before any provider, and break a few legal graphs."""
    try:
        results = cpu_session(model, is_optimised=True).run(None, feed)
    except Exception:  # ONNX Runtime's errors share no base class.
        return False
    return not any(y.fault_in(result) for y, result in zip(outputs, results, strict=True))


def case_for(seed: int) -> Case:
    random = np.random.default_rng(seed)
    family, way = _weighted(random, _FAMILIES), _weighted(random, _WAYS)
    form = _weighted(random, {**_FORMS, **({"float16": 0, "weights": 0, "operators": 0} if family == "tiny" else {})})
    options = _chip(random, form) | _OPTIONS.get(way, {})
    most_elements, most_work = _weighted(random, _BUDGETS)
    while True:
        # Layers that are hard to fit would be rare if each attempt drew new ones.
        entries = _entries(random, family, form)
        for _ in range(_ATTEMPTS // max(1, len(entries))):
            net = _builder(random, form, 4096 if family == "tiny" else 2 * most_elements, most_work)
            with suppress(UnfitError):
                if family == "tiny":
                    outputs = tiny.grow(net, net.pick(*INTEGERS) if form == "integer" else np.float32)
                else:
                    outputs = _chain(net, form, entries, most_elements)
                model = net.model(outputs)
                read = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
                need(read and (form != "weights" or any(n.op_type == "DequantizeLinear" for n in model.graph.node)))
                feed = {
                    x.name: x.array.astype(tensor_dtype_to_np_dtype(read[x.name])) for x in net.inputs if x.name in read
                }
                need(_survives_optimisation(model, feed, outputs))
                if form.startswith("qdq") and (_only_moves(model) or net.chance(0.25)):
                    options["offload_graph_io_quantization"] = "0"
                return Case(model, feed, outputs, family, form, [e.build.__name__ for e in entries], way, options)
