"""What selecting and running a job share. A change here runs every job again."""
