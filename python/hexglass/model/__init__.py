"""ONNX models and their inputs, as data: nothing here runs one."""
