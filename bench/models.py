"""The models that are measured, each with one realistic input. To add one, add a line to MODELS."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx

from bench import decoders
from bench.cache import cached, exported
from bench.light import light_cnn
from bench.quantising import quantised, with_mask_value
from bench.resnet import resnet18
from bench.samples import SENTENCES, log_mel, phoneme_sample, picture, tokenised
from hexglass.model.hub import local_path
from hexglass.model.loading import Model, load_model
from hexglass.model.signature import Sample, model_inputs, with_input_shapes
from hexglass.model.workload import Workload
from hexglass.running.cpu import CpuSession

MINILM = "Xenova/all-MiniLM-L6-v2"
_PIPER = "rhasspy/piper-voices"
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_PIPER_RATE = 22050
_HELLO_WORLD = "həlˈoʊ wˈɜːld."  # noqa: RUF001
_CALIBRATION_SAMPLES = 12
_QUANTISABLE_MASK = -100
_KEYS = 1024


def _workload(model: Model, sample: Sample) -> Workload:
    return Workload(with_input_shapes(model, {name: array.shape for name, array in sample.items()}), [sample])


def _passage(tokens: int, first: int) -> Sample:
    """For MiniLM: as many sentences as leave some padding, from the `first` on."""
    sentences = (SENTENCES[first:] + SENTENCES[:first])[: max(1, tokens // 18)]
    sample = tokenised(MINILM, " ".join(sentences), tokens)
    return sample | {"token_type_ids": np.zeros_like(sample["input_ids"])}


def minilm(tokens: int, file: str = "model.onnx") -> Workload:
    """For 24 tokens or more."""
    return _workload(load_model(local_path(f"hf://{MINILM}/onnx/{file}")), _passage(tokens, first=0))


def minilm_a16w8(tokens: int, *, mend_mask: bool = True) -> Workload:
    def make() -> onnx.ModelProto:
        proto = minilm(tokens).model.proto
        samples = (_passage(tokens, first) for first in range(_CALIBRATION_SAMPLES))
        return quantised(with_mask_value(proto, _QUANTISABLE_MASK) if mend_mask else proto, samples, activation_bits=16)

    name = f"minilm-a16w8-{tokens}{'' if mend_mask else '-float-min-mask'}"
    return _workload(cached(name, make), _passage(tokens, first=0))


def _classifier(model: Model) -> Workload:
    (image,) = model_inputs(model)
    return _workload(model, {image.name: picture(seed=0)})


def _resnet18_a8w8() -> onnx.ModelProto:
    samples = ({"image": picture(seed)} for seed in range(1, _CALIBRATION_SAMPLES + 1))
    return quantised(resnet18(image_size=224), samples, activation_bits=8)


def _light(name: str) -> Workload:
    return _classifier(Model(light_cnn(name)))


def flan_t5(tokens: int, text: str) -> Workload:
    """Real text drives T5's values far higher than random tokens do."""
    return _workload(exported("flan-t5-small-encoder"), tokenised("google/flan-t5-small", text, tokens))


def _piper() -> Workload:
    return _workload(load_model(local_path(f"hf://{_PIPER}/{_VOICE}")), phoneme_sample(_PIPER, _VOICE, _HELLO_WORLD))


def _whisper() -> Workload:
    """It listens to Piper."""
    speaker = _piper()
    (speech,) = CpuSession(speaker.model).run(speaker.samples[0]).values()
    features = log_mel("openai/whisper-tiny", speech.ravel(), _PIPER_RATE)
    return _workload(exported("whisper-tiny-encoder"), {"input_features": features})


def _decoder(make: Callable[..., onnx.ModelProto], tokens: int) -> Workload:
    sizes, held = decoders.Sizes(), _KEYS - tokens
    proto = make(sizes, tokens, held)
    return _workload(Model(proto), decoders.feeds(proto, sizes, tokens, held))


MODELS: dict[str, Callable[[], Workload]] = {
    "minilm": lambda: minilm(tokens=128),
    "minilm-int8": lambda: minilm(tokens=128, file="model_quantized.onnx"),
    "minilm-a16w8": lambda: minilm_a16w8(tokens=128),
    "resnet18": lambda: _classifier(Model(resnet18(image_size=224))),
    "resnet18-a8w8": lambda: _classifier(cached("resnet18-a8w8", _resnet18_a8w8)),
    "flan-t5": lambda: flan_t5(tokens=32, text=f"Translate to German: {SENTENCES[0]}"),
    "whisper": _whisper,
    "piper": _piper,
    **{f"stock-{tokens}": partial(_decoder, decoders.stock, tokens) for tokens in (1, 128)},
    **{f"genai-{tokens}": partial(_decoder, partial(decoders.genai, total=_KEYS), tokens) for tokens in (1, 128)},
    **{name: partial(_light, name) for name in ("squeezenet", "shufflenet", "densenet121", "inception_v2")},
}
