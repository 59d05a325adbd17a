"""Writes the quantised model, with its weights beside it if it is too large for one file."""

import copy
import shutil
from importlib.metadata import version
from pathlib import Path

import onnx

from hexglass.base.files import move_into_place, scratch_beside
from hexglass.base.outputs import Purpose, check_output, holds, write_output
from hexglass.model.loading import Model, external_locations

_PRODUCER = "hexglass quantize"
# Protobuf ends at 2 GiB.
_LARGEST_EMBEDDED = 2**31 - 2**26
QUANTISED_MODEL = Purpose("a model that `hexglass quantize` wrote", lambda path: holds(path, _PRODUCER.encode()))


def bytes_on_disk(model: Model) -> int:
    return sum(file.stat().st_size for file in model.files)


def write_model(model: Model, path: Path, inputs: list[Path]) -> list[Path]:
    """Gives the files."""
    proto = copy.deepcopy(model.proto)
    proto.producer_name, proto.producer_version = _PRODUCER, version("hexglass")
    if bytes_on_disk(model) <= _LARGEST_EMBEDDED:
        onnx.load_external_data_for_model(proto, str(model.folder))
        write_output(path, QUANTISED_MODEL, proto.SerializeToString())
        return [path]
    data = path.with_name(path.name + ".data")
    is_ours = path.is_file() and QUANTISED_MODEL.recognises(path) and holds(path, data.name.encode())
    check_output(data, Purpose(f"the weights of {path}", lambda _: is_ours), inputs)
    for entry in external_locations(proto):
        entry.value = data.name
    with scratch_beside(data) as scratch:
        move_into_place(shutil.copyfile(model.files[1], Path(scratch, "weights")), data)
    write_output(path, QUANTISED_MODEL, proto.SerializeToString())
    return [path, data]
