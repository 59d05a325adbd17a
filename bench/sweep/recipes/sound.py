"""Models that hear or make sound. What they hear is Piper's speech."""

from collections.abc import Callable
from functools import cache

import numpy as np
import onnx
import torch
import transformers

from bench.samples import log_mel, phoneme_sample
from bench.sweep.recipes.published import pretrained, published_file
from bench.sweep.recipes.recipe import Recipe, fields, in_wheel, seeded, sole, trained
from hexglass.model.loading import Model
from hexglass.model.signature import Array, Sample
from hexglass.running.cpu import CpuSession

_PIPER, _VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_WHISPER = "openai/whisper-tiny"
_PIPER_RATE, _SPEECH_RATE = 22050, 16000
_PHRASES = ("ɡˈʊd dˈeɪ.", "θˈæŋk juː.")  # noqa: RUF001
_SENTENCE = "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚ ɐn ˈaʊɚ lˈeɪt bɪkˈʌz ʌvðə fˈɑːɡ."  # noqa: RUF001
_SECONDS_BETWEEN_SEEDS = 0.25


def _piper() -> Recipe:
    model = onnx.load(published_file(_PIPER, _VOICE))
    return Recipe(model, lambda seed: phoneme_sample(_PIPER, _VOICE, _PHRASES[seed]))


@cache
def _spoken_sentence() -> Array:
    (speech,) = CpuSession(Model(_piper().model)).run(phoneme_sample(_PIPER, _VOICE, _SENTENCE)).values()
    return speech.ravel()


def _speech(seed: int, length: int, rate: int = _SPEECH_RATE) -> Array:
    sound = _spoken_sentence()
    times = seed * _SECONDS_BETWEEN_SEEDS + np.arange(length) / rate
    return np.asarray(np.interp(times, np.arange(sound.size) / _PIPER_RATE, sound), np.float32)


def _mel(seed: int, frames: int) -> Array:
    """[1, 80, frames], at 100 frames a second."""
    return log_mel(_WHISPER, _speech(seed, frames * _SPEECH_RATE // 100), _SPEECH_RATE)[..., :frames].copy()


def _whisper() -> Recipe:
    positions = 100
    net = pretrained(transformers.WhisperForConditionalGeneration, _WHISPER, use_cache=False)
    table = net.model.encoder.embed_positions
    table.weight = torch.nn.Parameter(table.weight[:positions])
    net.config.max_source_positions = positions
    # Start, English, transcribe, no timestamps.
    prompt = np.array([[50258, 50259, 50359, 50363]])
    return trained(
        net,
        fields(net, "logits", "encoder_last_hidden_state"),
        lambda seed: {"input_features": _mel(4 * seed, 2 * positions), "decoder_input_ids": prompt},
    )


def _wav2vec2() -> Recipe:
    def sample(seed: int) -> Sample:
        sound = _speech(seed, 5200)
        return {"input_values": ((sound - sound.mean()) / sound.std())[None]}

    net = pretrained(transformers.Wav2Vec2Model, "facebook/wav2vec2-base-960h", num_hidden_layers=2)
    return trained(net, fields(net, "last_hidden_state"), sample)


def _w2v_bert() -> Recipe:
    net = transformers.Wav2Vec2BertModel(transformers.Wav2Vec2BertConfig(num_hidden_layers=1))
    call = fields(net, "last_hidden_state")
    return seeded(net, call, lambda seed: {"input_features": _mel(seed, 50).transpose(0, 2, 1).reshape(1, 25, 160)})


def _silero_vad() -> Recipe:
    def sample(seed: int) -> Sample:
        state = np.zeros((1, 1, 128), np.float32)
        # The second sample ends in silence, where the first ends in speech.
        windows = np.lib.stride_tricks.sliding_window_view(_speech(12 * seed, 64 + 32 * 512), 576)[::512]
        return {"input": windows.copy(), "h": state, "c": state}

    return Recipe(in_wheel("silero-vad==6.2.3", "silero_vad/data/silero_vad_16k_sequence.onnx"), sample)


def _basic_pitch() -> Recipe:
    model = in_wheel("basic-pitch==0.4.0", "basic_pitch/saved_models/icassp_2022/nmp.onnx")
    return Recipe(model, lambda seed: {"serving_default_input_2:0": _speech(seed, 43844, 22050)[None, :, None]})


def _hifigan() -> Recipe:
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=128, upsample_rates=[8, 8, 2, 2], upsample_kernel_sizes=[16, 16, 4, 4]
    )
    net = transformers.SpeechT5HifiGan(config)
    return seeded(net, sole(net, "waveform"), lambda seed: {"mel": _mel(seed, 24).transpose(0, 2, 1).copy()})


def _codec_decoder(net: torch.nn.Module, channels: int) -> Recipe:
    def sample(seed: int) -> Sample:
        return {"latents": np.random.default_rng(seed).standard_normal((1, channels, 24), np.float32)}

    return seeded(net, sole(net, "waveform"), sample)


def _dac() -> Recipe:
    config = transformers.DacConfig(downsampling_ratios=[2, 4, 5, 8], decoder_hidden_size=384)
    return _codec_decoder(transformers.DacModel(config).decoder, config.hidden_size)


def _encodec() -> Recipe:
    config = transformers.EncodecConfig()
    return _codec_decoder(transformers.EncodecModel(config).decoder, config.hidden_size)


RECIPES: dict[str, Callable[[], Recipe]] = {
    "whisper": _whisper,
    "wav2vec2": _wav2vec2,
    "w2v-bert": _w2v_bert,
    "silero-vad": _silero_vad,
    "basic-pitch": _basic_pitch,
    "hifigan": _hifigan,
    "dac": _dac,
    "encodec": _encodec,
    "piper": _piper,
}
