"""The loops in which applications run a decoder."""

import numpy as np
import onnxruntime as ort


def sqnr(actual, expected):
    return 10 * np.log10(
        np.sum(np.square(expected, dtype="d")) / max(np.sum(np.square(actual - expected, dtype="d")), 1e-300)
    )


def on_cpu(model):
    source = model if isinstance(model, str) else model.SerializeToString()
    return ort.InferenceSession(source, providers=["CPUExecutionProvider"])


class GrowingCache:
    """A conversation in which each present becomes the next past."""

    def __init__(self, session, batch=1):
        self.session, self.held = session, 0
        pasts = [value for value in session.get_inputs() if value.name.startswith("past")]
        self.pasts = {value.name: np.zeros((batch, value.shape[1], 0, value.shape[3]), "f") for value in pasts}
        self.mask = np.ones((batch, 0), np.int64)

    def step(self, tokens, mask=None):
        tokens = np.atleast_2d(tokens).astype(np.int64)
        self.mask = np.concatenate([self.mask, np.ones_like(tokens) if mask is None else mask], axis=1)
        positions = np.maximum(self.mask.cumsum(axis=1) - 1, 0)[:, self.held :]
        known = {"input_ids": tokens, "attention_mask": self.mask, "position_ids": positions, **self.pasts}
        logits, *presents = self.session.run(None, {each.name: known[each.name] for each in self.session.get_inputs()})
        self.pasts, self.held = dict(zip(self.pasts, presents, strict=True)), self.held + tokens.shape[1]
        return logits


def converse(npu, cpu, turns, count):
    """The SQNR of each step's logits. Each turn is followed by `count` tokens, which the CPU chooses."""
    found = []
    for tokens in turns:
        for _ in range(count + 1):
            actual, expected = npu.step(tokens), cpu.step(tokens)
            assert actual.shape == expected.shape
            found.append(sqnr(actual, expected))
            tokens = expected[:, -1:].argmax(axis=-1)
    return found
