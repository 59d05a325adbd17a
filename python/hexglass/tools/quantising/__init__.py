"""`hexglass quantize`: chooses each tensor's precision for a chip, and proves the choice."""
