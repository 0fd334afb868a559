"""This machine's operations and upkeep."""
