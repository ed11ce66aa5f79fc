"""Explain what jobs did: results, benchmarks and the timeline."""
