"""Checks each link of the chain from a phone to a clone. No check changes a setting."""
