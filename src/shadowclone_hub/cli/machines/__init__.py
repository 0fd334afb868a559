"""Commands that add machines."""
