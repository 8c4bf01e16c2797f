"""The parts of `simplify`."""
