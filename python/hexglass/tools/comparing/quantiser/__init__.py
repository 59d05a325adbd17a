"""The faults that a quantised model has on any provider. All of this runs on the CPU."""
