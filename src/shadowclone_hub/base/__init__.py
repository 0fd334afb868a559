"""What every part stands on: paths, locks, databases, settings, secrets and time."""
