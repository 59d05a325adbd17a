"""Runs a model on the CPU and on the NPU, and judges the result."""
