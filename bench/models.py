"""The models that are measured. To add one, add a line to MODELS."""

from collections.abc import Callable

from bench.resnet import resnet18
from hexglass.hub import local_path
from hexglass.models import Model, load_model
from hexglass.workload import Workload, prepare_workload


def _published(location: str, **dims: int) -> Workload:
    return prepare_workload(load_model(local_path(location)), dims)


MODELS: dict[str, Callable[[], Workload]] = {
    "minilm": lambda: _published("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx", batch_size=1, sequence_length=128),
    "resnet18": lambda: prepare_workload(Model(resnet18(image_size=224)), {}),
}
