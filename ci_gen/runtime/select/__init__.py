"""From an event or a change to the plan, and from the results to the gate. Nothing here alters what a job does."""
