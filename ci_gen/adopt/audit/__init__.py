"""Find what the specs leave untested, and what in them is probably a slip."""
