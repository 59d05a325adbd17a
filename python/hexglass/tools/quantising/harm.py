"""Measures what each site's rounding does to the outputs, with all the others in floats."""

import copy
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
import onnx

from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample
from hexglass.running.cpu import CpuSession
from hexglass.tools.quantising.editing import GraphIndex
from hexglass.tools.quantising.encodings import encoding_of, rounded_constant
from hexglass.tools.quantising.judged import Judge, Judged, Ranges, noise_shares
from hexglass.tools.quantising.sites import Precision, Site, Sites

Harms = dict[Site, Array]
"""For each judged value, the power of the error over that of the value. Those of several sites add up."""


class Probe:
    """One session, in which an input switches each site's rounding on."""

    def __init__(self, sites: Sites, ranges: Ranges, judged: Sequence[Judged], precision: Precision) -> None:
        self._sites, self._ranges, self._precision = sites, ranges, precision
        index = GraphIndex(Model(copy.deepcopy(sites.index.model.proto), sites.index.model.folder))
        self._switches: dict[Site, str] = {}
        replacements: dict[str, list[onnx.NodeProto]] = {}
        for site in sites.all:
            if tensor := index.constants.get(site.name):
                index.graph.input.append(onnx.helper.make_tensor_value_info(site.name, tensor.data_type, tensor.dims))
            elif node := index.producers.get(site.name):
                unrounded = index.new_name(site.name)
                node.output[list(node.output).index(site.name)] = unrounded
                replacements.setdefault(node.name, [node]).append(self._switch(index, site, unrounded))
        index.replace(dict(replacements))
        self._judge = Judge(judged, index.model)
        self._session = CpuSession(self._judge.model)

    def _switch(self, index: GraphIndex, site: Site, x: str) -> onnx.NodeProto:
        self._switches[site] = name = index.new_name("is_rounded")
        index.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.BOOL, []))
        encoding = encoding_of(self._sites.index, self._ranges, site, self._precision)
        parameters = [index.new_constant(f"{x}/parameter", part) for part in encoding]
        down = index.new_node(x, "QuantizeLinear", x, *parameters)

        def branch(*nodes: onnx.NodeProto) -> onnx.GraphProto:
            result = onnx.helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
            return onnx.helper.make_graph(nodes, nodes[-1].name, [], [result])

        rounded = branch(down, index.new_node(x, "DequantizeLinear", down.output[0], *parameters))
        kept = branch(index.new_node(x, "Identity", x))
        return onnx.helper.make_node(
            "If", [name], [site.name], index.new_name(f"{x}/If"), then_branch=rounded, else_branch=kept
        )

    def run(self, sample: Sample, rounded: Sequence[Site]) -> Sample:
        index = self._sites.index
        feed = sample | {name: np.array(site in rounded) for site, name in self._switches.items()}
        for site in rounded:
            if site.name in index.constants:
                feed[site.name] = rounded_constant(index, self._ranges, site, self._precision)
            elif site.name in sample:
                scale, zero_point = encoding_of(index, self._ranges, site, self._precision)
                steps = np.clip(np.round(sample[site.name] / scale) + zero_point, 0, 2**self._precision - 1)
                feed[site.name] = np.asarray((steps - zero_point) * scale, np.float32)
        return self._judge.pick(self._session.run(feed))


def measure_harms(
    probe: Probe, sites: Sequence[Site], samples: Sequence[Sample], seconds: float, advance: Callable[[float], None]
) -> Harms:
    """Short of time, it takes one sample, and then neighbouring sites together, which share their harm."""
    start = time.monotonic()
    expected = [probe.run(sample, []) for sample in samples]
    runs = seconds * len(samples) / max(time.monotonic() - start, 1e-6)
    count = int(np.clip(runs // len(sites), 1, len(samples)))
    # Without any time, a few groups still give an order.
    size = math.ceil(len(sites) / max(runs, 8))
    harms: Harms = {}
    for first in range(0, len(sites), size):
        group = sites[first : first + size]
        shares = [
            noise_shares(probe.run(sample, group), wanted)
            for sample, wanted in zip(samples[:count], expected, strict=False)
        ]
        harms |= dict.fromkeys(group, np.mean(shares, axis=0) / len(group))
        advance(len(group) / len(sites))
    return harms
