"""Models that take tokens."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

from bench.samples import SENTENCES
from bench.sweep.recipes.published import pretrained
from bench.sweep.recipes.recipe import Outputs, Recipe, fields, in_wheel, seeded, trained
from hexglass.model.signature import Sample

# For random weights, where a longer table would only add to the file.
_VOCABULARY = 8192
_PADDING = 5


def _passage(seed: int) -> str:
    return " ".join(SENTENCES[seed:] + SENTENCES[:seed])


def _text(repo: str, length: int, padding: int = _PADDING) -> Callable[[int], Sample]:
    tokenizer = pretrained(transformers.AutoTokenizer, repo)

    def sample(seed: int) -> Sample:
        tokens = tokenizer(2 * _passage(seed), truncation=True, max_length=length - padding, return_tensors="np")
        fills = {"input_ids": tokenizer.pad_token_id or 0, "attention_mask": 0}
        return {name: np.pad(tokens[name], [(0, 0), (0, padding)], constant_values=fills[name]) for name in fills}

    return sample


def _random_tokens(length: int, *, masked: bool = True) -> Callable[[int], Sample]:
    def sample(seed: int) -> Sample:
        tokens = {"input_ids": np.random.default_rng(seed).integers(_VOCABULARY, size=(1, length))}
        mask = (np.arange(length) < length - _PADDING).astype(np.int64)[None]
        return tokens | {"attention_mask": mask} if masked else tokens

    return sample


def _trained_encoder(repo: str, length: int, **settings: Any) -> Recipe:
    net = pretrained(transformers.AutoModel, repo, **settings)
    return trained(net, fields(net, "last_hidden_state"), _text(repo, length))


def _seeded_encoder(net: torch.nn.Module, length: int) -> Recipe:
    return seeded(net, fields(net, "last_hidden_state"), _random_tokens(length))


def _deberta() -> Recipe:
    config = transformers.DebertaV2Config(
        vocab_size=_VOCABULARY,
        hidden_size=384,
        num_attention_heads=6,
        intermediate_size=1536,
        num_hidden_layers=2,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
    )
    return _seeded_encoder(transformers.DebertaV2Model(config), 128)


def _modernbert() -> Recipe:
    config = transformers.ModernBertConfig(
        vocab_size=_VOCABULARY, pad_token_id=0, num_hidden_layers=2, reference_compile=False
    )
    return _seeded_encoder(transformers.ModernBertModel(config), 80)


def _clip_text() -> Recipe:
    # With this end token the model pools at the highest id, as OpenAI's checkpoints do.
    config = transformers.CLIPTextConfig(vocab_size=_VOCABULARY, num_hidden_layers=2, eos_token_id=2)
    net = transformers.CLIPTextModelWithProjection(config)
    return seeded(net, fields(net, "text_embeds", "last_hidden_state"), _random_tokens(77, masked=False))


def _magika() -> Recipe:
    def sample(seed: int) -> Sample:
        """It sees the first and the last 1,024 bytes of each file."""
        lines = [sentence.split() for sentence in 8 * SENTENCES]
        files = [
            "\n".join(" ".join(words) for words in lines),
            "\n".join(",".join(words[:5]) for words in lines),
            "\n".join(f"def {words[1]}({words[2]}):\n    return len({words[2]})\n" for words in lines),
            "\n".join(f"- {words[1]}: {words[2]}\n  next: {words[3]}" for words in lines),
        ]
        chosen = [files[(2 * seed + index) % len(files)].encode() for index in range(2)]
        return {"bytes": np.array([list(file[:1024] + file[-1024:]) for file in chosen], np.int32)}

    return Recipe(in_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx"), sample)


def _gpt2() -> Recipe:
    repo = "distilbert/distilgpt2"
    net = pretrained(transformers.GPT2LMHeadModel, repo, n_layer=2, use_cache=False)

    def call(**inputs: torch.Tensor) -> Outputs:
        states = net.transformer(**inputs).last_hidden_state
        return {"logits": net.lm_head(states[:, -1]), "last_hidden_state": states}

    return trained(net, call, _text(repo, 32, padding=0))


def _smollm2() -> Recipe:
    """One step of decoding."""
    repo, layers = "HuggingFaceTB/SmolLM2-135M-Instruct", 4
    net = pretrained(transformers.LlamaForCausalLM, repo, num_hidden_layers=layers)
    text = _text(repo, 256, padding=0)

    def by_name(prefix: str, cache: Any) -> Outputs:
        kinds = {"key": cache.key_cache, "value": cache.value_cache}
        return {f"{prefix}.{layer}.{kind}": kinds[kind][layer] for layer in range(layers) for kind in kinds}

    def sample(seed: int) -> Sample:
        ids, mask = text(seed).values()
        with torch.no_grad():
            cache = net(torch.tensor(ids[:, :-1]), logits_to_keep=1).past_key_values
        past = {name: tensor.numpy() for name, tensor in by_name("past", cache).items()}
        return {"input_ids": ids[:, -1:], "attention_mask": mask, "position_ids": np.array([[255]]), **past}

    def call(**inputs: torch.Tensor) -> Outputs:
        past = [(inputs.pop(f"past.{layer}.key"), inputs.pop(f"past.{layer}.value")) for layer in range(layers)]
        result = net(**inputs, past_key_values=transformers.DynamicCache.from_legacy_cache(past))
        return {"logits": result.logits, **by_name("present", result.past_key_values)}

    return trained(net, call, sample)


def _t5() -> Recipe:
    repo = "google-t5/t5-small"
    net = pretrained(transformers.T5ForConditionalGeneration, repo, num_layers=3, num_decoder_layers=3, use_cache=False)
    source, target = _text(repo, 32), _text(repo, 9, padding=0)

    def sample(seed: int) -> Sample:
        return source(seed) | {"decoder_input_ids": np.pad(target(seed)["input_ids"][:, :7], [(0, 0), (1, 0)])}

    return trained(net, fields(net, "logits", "encoder_last_hidden_state"), sample)


def _seeded_decoder(config: Any, length: int) -> Recipe:
    config.update({"vocab_size": _VOCABULARY, "use_cache": False, "tie_word_embeddings": False})
    net = transformers.AutoModelForCausalLM.from_config(config)
    return seeded(net, fields(net, "logits"), _random_tokens(length, masked=False))


def _pythia() -> Recipe:
    sizes = {"hidden_size": 512, "num_attention_heads": 8, "intermediate_size": 2048}
    return _seeded_decoder(transformers.GPTNeoXConfig(num_hidden_layers=2, **sizes), 49)


RECIPES: dict[str, Callable[[], Recipe]] = {
    "distilbert": lambda: _trained_encoder("distilbert/distilbert-base-uncased", 49, n_layers=2),
    "mpnet": lambda: _trained_encoder("sentence-transformers/all-mpnet-base-v2", 40, num_hidden_layers=2),
    "deberta-v3": _deberta,
    "modernbert": _modernbert,
    "clip-text": _clip_text,
    "magika": _magika,
    "gpt2": _gpt2,
    "smollm2": _smollm2,
    "t5": _t5,
    "pythia": _pythia,
    "mamba": lambda: _seeded_decoder(transformers.MambaConfig(num_hidden_layers=2), 12),
}
