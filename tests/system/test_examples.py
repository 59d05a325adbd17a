"""The examples' own code, on models that are small enough for the simulator."""

import json

import ml_dtypes
import numpy as np
from builds import ROOT
from generation import on_cpu
from graphs import normal
from safetensors.numpy import save_file

CONFIG = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 40,
    "max_position_embeddings": 128,
    "rope_theta": 1e5,
    "rms_norm_eps": 1e-5,
}
MATRICES = {"self_attn.q": (64, 64), "self_attn.k": (32, 64), "self_attn.v": (32, 64), "self_attn.o": (64, 64)}
MATRICES |= {"mlp.gate": (96, 64), "mlp.up": (96, 64), "mlp.down": (64, 96)}


def test_the_chat_example_generates_the_cpus_tokens_on_the_npu(npu, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    import chat
    import llama

    weights = {"model.embed_tokens.weight": normal(40, 64, scale=0.1), "model.norm.weight": np.ones(64)}
    for i in range(2):
        layer = {f"{name}_proj": normal(*shape, scale=0.2, seed=i + len(name)) for name, shape in MATRICES.items()}
        layer |= dict.fromkeys(["input_layernorm", "post_attention_layernorm"], np.ones(64))
        weights |= {f"model.layers.{i}.{name}.weight": array for name, array in layer.items()}
    save_file({name: array.astype(ml_dtypes.bfloat16) for name, array in weights.items()}, tmp_path / "weights")
    (tmp_path / "config").write_text(json.dumps(CONFIG))
    decoder = llama.decoder(tmp_path / "config", tmp_path / "weights")
    tokens = list(chat.generate(npu.session(decoder, fallback=False), [5, 9, 11], 8))
    assert tokens == list(chat.generate(on_cpu(decoder), [5, 9, 11], 8))
    assert (len(set(tokens)) > 2, npu.report["regions"][0]["compiles"]) == (True, 2)
