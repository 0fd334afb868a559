"""Pushing, and all that goes through `gh`."""
