"""Inputs with the statistics of real ones. Pictures and speech are synthetic, so that no data set is needed."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from huggingface_hub import hf_hub_download

from hexglass.model.signature import Array, Sample

SENTENCES = (
    "The ferry left the harbour an hour late because of the fog.",
    "Shares fell sharply after the company cut its forecast for the year.",
    "Whisk the eggs with the sugar until the mixture is pale and thick.",
    "How do I reset my password?",
    "The telescope found water vapour in the atmosphere of a distant planet.",
    "She scored twice in the last ten minutes, and the crowd went wild.",
    "Take one tablet twice a day, with food.",
    "The committee will publish its report on housing in March.",
    "A dog runs in the park.",
    "The compiler rejects the program because a variable is used before it is set.",
    "Heavy rain is expected in the north, with floods along the coast.",
    "His second novel follows three sisters through forty years of war and peace.",
)


def tokenised(repo: str, text: str, length: int) -> Sample:
    """Padded to `length`, which the text must fit."""
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    (tokens,) = tokenizer.compile().encode_batch([text], padding=tokenizers.Padding(pad_to_multiple_of=length))
    if len(tokens.ids) != length:
        raise ValueError(f"{text!r} does not fit {length} tokens")
    return {"input_ids": np.array([tokens.ids]), "attention_mask": np.array([tokens.attention_mask])}


def picture(seed: int, size: int = 224) -> Array:
    """Discs that hide each other: the "dead leaves" model of photographs, normalised as for ImageNet."""
    random = np.random.default_rng(seed)
    rows, columns = np.ogrid[:size, :size]
    pixels = np.zeros((size, size, 3))
    for radius in sorted(3 * (1 + random.pareto(1.5, 1500)), reverse=True):
        row, column = random.uniform(0, size, 2)
        pixels[(rows - row) ** 2 + (columns - column) ** 2 < radius**2] = random.normal() + random.normal(0, 0.4, 3)
    return np.clip(pixels, -2, 2).transpose(2, 0, 1)[None].astype(np.float32, order="C")


def phoneme_sample(repo: str, voice: str, phonemes: str) -> Sample:
    """For a Piper voice, with its noise turned off."""
    table = _settings(repo, f"{voice}.json")["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array([0, 1, 0], np.float32)}


def log_mel(repo: str, sound: Array, rate: int) -> Array:
    """Whisper's features of `sound`, padded with silence to 30 seconds."""
    settings = _settings(repo, "preprocessor_config.json")
    window = settings["n_fft"]
    times = np.arange(settings["n_samples"]) / settings["sampling_rate"]
    resampled = np.interp(times, np.arange(sound.size) / rate, sound, right=0)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(resampled, window // 2, "reflect"), window)
    power = np.abs(np.fft.rfft(frames[:: settings["hop_length"]][:-1] * np.hanning(window + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(np.array(settings["mel_filters"]) @ power.T, 1e-10))
    features: Array = (np.maximum(levels, levels.max() - 8) + 4) / 4
    return features[None].astype(np.float32)


def _settings(repo: str, file: str) -> Any:
    return json.loads(Path(hf_hub_download(repo, file)).read_bytes())
