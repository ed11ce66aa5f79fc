"""Run specs over past changes, and price them against others."""
