"""Builds an ONNX decoder from the weights of a Llama-style model, so that chat.py needs no PyTorch.

It has the inputs and outputs of an export by optimum or onnxruntime-genai, either of which can take its place.
"""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches NumPy the bfloat16 of the weights)
import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors.numpy import load_file

_START = """
    x0 = Gather(embedding, input_ids)
    count = ReduceSum<keepdims=0>(attention_mask, one)  latest = Sub(count, one)  last = Cast<to=6>(latest)
    extent = Shape<start=1>(attention_mask)  length = Squeeze(extent)  total = Cast<to=6>(length)"""
_NORM = "SimplifiedLayerNormalization<axis=-1, epsilon={rms_norm_eps:.12f}>"
_LAYER = """
    n{i} = {norm}(x{i}, attention_gain{i})
    q{i} = MatMul(n{i}, q_proj{i})  k{i} = MatMul(n{i}, k_proj{i})  v{i} = MatMul(n{i}, v_proj{i})
    a{i}, present_key{i}, present_value{i} = com.microsoft.GroupQueryAttention
        <num_heads={num_attention_heads}, kv_num_heads={num_key_value_heads}, do_rotary=1>
        (q{i}, k{i}, v{i}, past_key{i}, past_value{i}, last, total, cosines, sines)
    o{i} = MatMul(a{i}, o_proj{i})  r{i} = Add(x{i}, o{i})  m{i} = {norm}(r{i}, mlp_gain{i})
    g{i} = MatMul(m{i}, gate_proj{i})  s{i} = Sigmoid(g{i})  t{i} = Mul(g{i}, s{i})  u{i} = MatMul(m{i}, up_proj{i})
    h{i} = Mul(t{i}, u{i})  d{i} = MatMul(h{i}, down_proj{i})  x{next} = Add(r{i}, d{i})"""
_GAINS = {"input_layernorm": "attention_gain", "post_attention_layernorm": "mlp_gain"}


def _constants(weights_file: Path, config: dict[str, Any], head_size: int) -> dict[str, NDArray[Any]]:
    stored = load_file(weights_file)
    table = stored["model.embed_tokens.weight"]
    speeds = config["rope_theta"] ** (-np.arange(0, head_size, 2) / head_size)
    angles = np.outer(np.arange(config["max_position_embeddings"]), speeds)
    found = {"embedding": table, "head": stored.get("lm_head.weight", table).T, "gain": stored["model.norm.weight"]}
    found |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
    for name, array in stored.items():
        if name.startswith("model.layers."):
            _, _, layer, *_, kind, _ = name.split(".")
            found[_GAINS.get(kind, kind) + layer] = array.T
    return {name: array.astype(np.float32) for name, array in found.items()} | {"one": np.array([1])}


def decoder(config_file: Path, weights_file: Path) -> onnx.ModelProto:
    config = json.loads(config_file.read_bytes())
    layers, head_size = config["num_hidden_layers"], config["hidden_size"] // config["num_attention_heads"]
    norm = _NORM.format(**config)
    caches = [f"{kind}{i}" for i in range(layers) for kind in ("key", "value")]
    pasts, presents = (
        ", ".join(f"float[1,{config['num_key_value_heads']},{side},{head_size}] {side}_{name}" for name in caches)
        for side in ("past", "present")
    )
    body = "".join(_LAYER.format(i=i, next=i + 1, norm=norm, **config) for i in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        decoder (int64[1,tokens] input_ids, int64[1,present] attention_mask, {pasts})
            => (float[1,tokens,{config["vocab_size"]}] logits, {presents})
        {{ {_START} {body}  y = {norm}(x{layers}, gain)  logits = MatMul(y, head) }}""")
    constants = _constants(weights_file, config, head_size)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    return model
