"""The coding agents: a folder for each kind, which exports its `KIND`."""
