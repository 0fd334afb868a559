"""The detached process that runs one clone."""
