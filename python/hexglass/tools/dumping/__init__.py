"""Every value of a model, from the CPU and from the NPU, as files."""
