"""The clones of this machine: their records, workspaces, runners and agents."""
