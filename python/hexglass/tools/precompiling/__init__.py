"""Writes precompiled models, and reads what is in them."""
