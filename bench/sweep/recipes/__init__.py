"""How each row's model and inputs are made. Needs the `export` extra."""
