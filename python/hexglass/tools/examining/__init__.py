"""`hexglass doctor --full`: tries on a device what the simulator cannot show."""
