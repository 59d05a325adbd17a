"""Measures Hexglass beside Qualcomm's own provider, `onnxruntime_qnn`. docs/performance.md gives the method."""
