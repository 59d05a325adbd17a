"""Many architectures, as their libraries export them, on Hexglass and on Qualcomm's own provider."""
