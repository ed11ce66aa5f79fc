"""What the jobs did, in each output format."""
