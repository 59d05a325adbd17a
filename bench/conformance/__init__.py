"""ONNX's own node tests, on both providers."""
