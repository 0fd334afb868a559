"""The coding agents: a folder for each kind."""
