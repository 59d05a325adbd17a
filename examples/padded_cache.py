"""A decoder that generates wholly on the NPU, because its KV cache is padded to a fixed length.

A cache that grows has a new shape at every step. A padded one has two: one for the prompt, and one for later tokens.
The decoder has two layers and random weights, and takes the inputs that exported language models take.
"""

from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray

import hexglass

LAYERS, HEADS, HEAD_SIZE, VOCABULARY, POSITIONS = 2, 2, 8, 50, 64
WIDTH = HEADS * HEAD_SIZE
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("key", "value")]

_START = """
    tokens = Gather(embeddings, input_ids)  places = Gather(positions, position_ids)  x0 = Add(tokens, places)
    count = Shape<start=1>(input_ids)  length = Shape<start=1>(attention_mask)
    end = Squeeze(length)  columns = Range(zero, end, one)
    start = Sub(length, count)  latest = Slice(columns, start, length)  rows = Unsqueeze(latest, last)
    is_earlier = LessOrEqual(columns, rows)  is_token = Cast<to=9>(attention_mask)  is_seen = And(is_earlier, is_token)
    mask = Where(is_seen, nothing, lowest)"""
_HEADS = "{y}f = MatMul(n{i}, {y}w)  {y}s = Reshape({y}f, split)  {y} = Transpose<perm=[0,2,1,3]>({y}s)"
_LAYER = """
    n{i} = LayerNormalization(x{i}, gain)  {heads}
    present_key{i} = Concat<axis=2>(past_key{i}, k{i})  present_value{i} = Concat<axis=2>(past_value{i}, v{i})
    kt{i} = Transpose<perm=[0,1,3,2]>(present_key{i})  s{i} = MatMul(q{i}, kt{i})  m{i} = Add(s{i}, mask)
    p{i} = Softmax(m{i})  a{i} = MatMul(p{i}, present_value{i})
    at{i} = Transpose<perm=[0,2,1,3]>(a{i})  aj{i} = Reshape(at{i}, joined)  o{i} = MatMul(aj{i}, o{i}w)
    r{i} = Add(x{i}, o{i})  f{i} = MatMul(r{i}, f{i}w)  g{i} = Tanh(f{i})  x{next} = Add(r{i}, g{i})"""

Arrays = dict[str, NDArray[Any]]


def decoder() -> onnx.ModelProto:
    layers = "".join(
        _LAYER.format(i=i, next=i + 1, heads="  ".join(_HEADS.format(i=i, y=f"{y}{i}") for y in "qkv"))
        for i in range(LAYERS)
    )
    pasts = ", ".join(f"float[1,{HEADS},past,{HEAD_SIZE}] past_{name}" for name in CACHES)
    presents = ", ".join(f"float[1,{HEADS},total,{HEAD_SIZE}] present_{name}" for name in CACHES)
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        decoder (int64[1,new] input_ids, int64[1,new] position_ids, int64[1,total] attention_mask, {pasts})
            => (float[1,new,{VOCABULARY}] logits, {presents})
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{-1}}, float nothing = {{0}}, float lowest = {{-1e30}},
         int64[4] split = {{1, -1, {HEADS}, {HEAD_SIZE}}}, int64[3] joined = {{1, -1, {WIDTH}}}>
        {{ {_START} {layers}  logits = MatMul(x{LAYERS}, head) }}""")
    random = np.random.default_rng(0)
    weights = {f"{y}{i}w": random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)) for y in "qkvof" for i in range(LAYERS)}
    shapes = {"embeddings": (VOCABULARY, WIDTH), "positions": (POSITIONS, WIDTH), "head": (WIDTH, VOCABULARY)}
    weights |= {name: random.normal(0, 1, shape) for name, shape in shapes.items()} | {"gain": np.ones(WIDTH)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w.astype("f"), name) for name, w in weights.items())
    return model


def _step(session: ort.InferenceSession, new: list[int], known: int, caches: Arrays) -> tuple[int, Arrays]:
    """The next token, and the keys and values of the `new` ones. The first `known` places of `caches` are in use."""
    room = caches[CACHES[0]].shape[2]
    feed = {f"past_{name}": cache for name, cache in caches.items()}
    feed["input_ids"] = np.array([new])
    feed["position_ids"] = known + np.arange(len(new))[None]
    feed["attention_mask"] = np.array([[1] * known + [0] * (room - known) + [1] * len(new)])
    logits, *presents = session.run(None, feed)
    return int(logits[0, -1].argmax()), {name: full[:, :, room:] for name, full in zip(CACHES, presents, strict=True)}


def generate(session: ort.InferenceSession, prompt: list[int], count: int, room: int | None = None) -> list[int]:
    """With `room`, the cache always has that many places. Without, it grows."""
    caches: Arrays = {name: np.zeros((1, HEADS, room or 0, HEAD_SIZE), "f") for name in CACHES}
    tokens, known = list(prompt), 0
    for _ in range(count):
        token, added = _step(session, tokens[known:], known, caches)
        for name in CACHES:
            if room is None:
                caches[name] = np.concatenate([caches[name], added[name]], axis=2)
            else:
                caches[name][:, :, known : len(tokens)] = added[name]
        known = len(tokens)
        tokens.append(token)
    return tokens[len(prompt) :]


def main() -> None:
    model, prompt, count = decoder(), [3, 14, 15, 9], 20
    strict = ort.SessionOptions()
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    npu = hexglass.session(model, strict, max_shapes=2)
    cpu = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    print("NPU, padded: ", generate(npu, prompt, count, room=32))
    print("CPU, growing:", generate(cpu, prompt, count))


if __name__ == "__main__":
    main()
