"""Run one job: its environment, steps, tests, verdicts and GPUs. A change here runs every job again."""
