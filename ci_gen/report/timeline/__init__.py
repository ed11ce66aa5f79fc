"""Where the time of a run went, and what would make it finish sooner."""
