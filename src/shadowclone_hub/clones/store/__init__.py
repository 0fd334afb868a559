"""What `clones.db` and the logs hold, and the table that steers a clone."""
