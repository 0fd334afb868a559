"""The process of one clone."""
