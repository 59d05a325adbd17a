"""Seeded random graphs on the NPU, against the CPU."""
