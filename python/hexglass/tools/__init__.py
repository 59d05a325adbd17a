"""The work behind each command. No tool imports another."""
