"""Single layers. Each takes a value and gives one, or raises UnfitError if that value does not suit it."""
