"""From a policy to running commands."""
