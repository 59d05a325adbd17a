"""Shrinks a model that fails on the NPU to a small one that fails in the same way."""
