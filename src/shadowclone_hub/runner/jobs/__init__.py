"""What a runner does between its start and its last save: one module for each job."""
