"""Calibrates, and places Q and DQ, both through ONNX Runtime."""

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationMethod, QuantType, create_calibrator
from onnxruntime.quantization.calibrate import TensorsData
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer

from hexglass.base.files import scratch_folder
from hexglass.base.interrupts import interruptibly
from hexglass.model.loading import Model, load_model
from hexglass.model.signature import Sample
from hexglass.tools.quantising.editing import GraphIndex
from hexglass.tools.quantising.encodings import encoding_of
from hexglass.tools.quantising.judged import Ranges
from hexglass.tools.quantising.sites import Choice, Precision, Site, Sites

_UNSIGNED = {Precision.EIGHT: QuantType.QUInt8, Precision.SIXTEEN: QuantType.QUInt16}


class _Reader:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> Sample | None:
        return next(self._samples, None)


@contextmanager
def _quiet() -> Iterator[None]:
    """It logs advice that we have taken, through the root logger."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def calibrated_ranges(model: Model, samples: Sequence[Sample]) -> Ranges:
    """`model` has a folder of its own, in which the calibrator works."""
    with scratch_folder() as scratch, _quiet():
        source = Path(model.folder or scratch, f"{Path(scratch).name}.onnx")
        source.write_bytes(model.proto.SerializeToString())
        calibrator = create_calibrator(
            source, augmented_model_path=str(Path(scratch, "ranges.onnx")), use_external_data_format=True
        )
        interruptibly(lambda: calibrator.collect_data(_Reader(samples)))
        found = calibrator.compute_data()
    return {
        name: (float(np.min(found[name].range_value[0])), float(np.max(found[name].range_value[1]))) for name in found
    }


def quantised(sites: Sites, ranges: Ranges, choice: Choice, folder: Path) -> Model:
    """Its weights lie in `folder`."""
    index = sites.index
    in_floats = {node.name for site in sites.all if choice[site] == Precision.FLOAT for node in site.nodes}
    nodes = [node for node in sites.nodes if node.name not in in_floats]
    proto = copy.deepcopy(index.model.proto)
    onnx.load_external_data_for_model(proto, str(index.model.folder))
    if nodes:
        overrides = {name: _override(index, ranges, site, choice[site]) for site in sites.all for name in site.values}
        for name, norm in sites.gains.items():
            is_wide = any(
                choice[sites.of_value[value]] > Precision.EIGHT
                for value in (norm.input[0], norm.output[0])
                if value in sites.of_value
            )
            overrides[name] = {"quant_type": QuantType.QInt16 if is_wide else QuantType.QInt8, "symmetric": True}
        finite = {name: tuple(np.nan_to_num(np.array(ends, np.float32))) for name, ends in ranges.items()}
        options = {
            "TensorQuantOverrides": {name: [override] for name, override in overrides.items() if override},
            "ForceQuantizeNoInputCheck": True,
            # Without the node, a Clip would be only as tight as the range of its result.
            "QDQKeepRemovableActivations": True,
        }
        with _quiet():
            quantiser = QDQQuantizer(
                proto,
                per_channel=True,
                reduce_range=False,
                weight_qType=QuantType.QInt8,
                activation_qType=QuantType.QUInt8,
                tensors_range=TensorsData(CalibrationMethod.MinMax, finite),
                nodes_to_quantize=[node.name for node in nodes],
                nodes_to_exclude=[],
                op_types_to_quantize=list({node.op_type for node in nodes}),
                extra_options=options,
            )
            proto = quantiser.quantize_model()
            quantiser.model.topological_sort()
    folder.mkdir()
    onnx.save_model(proto, folder / "model.onnx", save_as_external_data=True, location="weights")
    return load_model(folder / "model.onnx")


def _override(index: GraphIndex, ranges: Ranges, site: Site, precision: Precision) -> dict[str, Any]:
    # What a node in floats hands to a quantised one is still rounded.
    precision = min(precision, Precision.SIXTEEN)
    if site.kind == "weights":
        if precision == Precision.SIXTEEN:
            return {"quant_type": QuantType.QInt16, "symmetric": True}
        return {"quant_type": QuantType.QInt8, "symmetric": True} if site.channel_axis is None else {}
    scale, zero_point = encoding_of(index, ranges, site, precision)
    return {"quant_type": _UNSIGNED[precision], "scale": scale, "zero_point": zero_point}
