"""The views of the work."""
