"""Finds the node that makes a result wrong on the NPU, and a cure for it."""
