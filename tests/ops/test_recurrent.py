"""RNN, GRU, LSTM and linear attention."""

import numpy as np
import pytest
from graphs import check_node, integers, normal, one_node
from hypothesis import given
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN = 5


def layer_inputs(op_type, steps=3, batch=2, directions=1):
    width = GATES[op_type] * HIDDEN
    weights = [normal(directions, *shape, scale=0.4) for shape in [(width, 3), (width, HIDDEN), (2 * width,)]]
    lengths = integers(batch, low=0, high=steps + 1, dtype=np.int32)
    inputs = [normal(steps, batch, 3), *weights, lengths, normal(directions, batch, HIDDEN)]
    if op_type == "LSTM":
        inputs += [normal(directions, batch, HIDDEN, seed=1), normal(directions, 3 * HIDDEN, scale=0.4)]
    return inputs


def check_layer(npu, op_type, inputs, **node):
    check_node(npu, op_type, inputs, outputs=2 + (op_type == "LSTM"), hidden_size=HIDDEN, atol=0.004, **node)


@given(
    op_type=st.sampled_from(list(GATES)),
    direction=st.sampled_from(["forward", "reverse", "bidirectional"]),
    steps=st.integers(1, 3),
    batch=st.integers(1, 3),
    data=st.data(),
)
def test_recurrent_layer(npu, op_type, direction, steps, batch, data):
    inputs = layer_inputs(op_type, steps, batch, 1 + (direction == "bidirectional"))
    inputs[3:] = [x if data.draw(st.booleans()) else None for x in inputs[3:]]
    constants = data.draw(st.sampled_from([(1, 2, 3, 7), range(1, 8), ()]))
    check_layer(npu, op_type, inputs, direction=direction, constants=constants)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {"clip": 0.5}),
        ("RNN", {"activations": ["ScaledTanh"], "activation_alpha": [0.7], "activation_beta": [1.5]}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
        (
            "GRU",
            {"activations": ["HardSigmoid", "LeakyRelu"], "activation_alpha": [0.3, 0.2], "activation_beta": [0.4]},
        ),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"activations": ["Sigmoid", "Elu", "Softsign"], "activation_alpha": [0.5]}),
    ],
    ids=str,
)
def test_attributes_of_recurrent_layers(npu, op_type, attributes):
    inputs = layer_inputs(op_type)
    inputs[4] = None
    check_layer(npu, op_type, inputs, constants=(1, 2, 3), **attributes)


def test_a_layer_with_its_batch_first(npu):
    x, *weights, _, state = layer_inputs("GRU")
    inputs = [x.swapaxes(0, 1).copy(), *weights, None, state.swapaxes(0, 1).copy()]
    model, feed = one_node("GRU", inputs, outputs=2, hidden_size=HIDDEN, layout=1)
    for ours, expected in zip(
        npu.session(model).run(None, feed), ReferenceEvaluator(model).run(None, feed), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=0.005)


def test_too_many_steps_are_refused(npu):
    model, _ = one_node("RNN", layer_inputs("RNN", steps=257), hidden_size=HIDDEN)
    assert "it has 257 steps" in npu.refusal(model)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("domain", "decays"), [("", 2), ("com.microsoft", 8)])
def test_linear_attention(npu, rule, domain, decays):
    inputs = [
        *(normal(2, 3, width, scale=0.5) for width in (16, 8, 6)),
        normal(2, 2, 4, 3),
        -np.abs(normal(2, 3, decays, seed=1)) if "gated" in rule else None,
        np.abs(normal(2, 3, 2, scale=0.5)) if "delta" in rule else None,
    ]
    node = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule, "domain": domain}
    check_node(npu, "LinearAttention", inputs, opset=27, outputs=2, atol=0.004, **node)
