"""Compare benchmark results with a baseline: files -> runs -> pairs -> verdicts -> report."""
