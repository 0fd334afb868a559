"""All that goes through `gh`."""
