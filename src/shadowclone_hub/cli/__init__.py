"""The terminal: one module per group of commands, each imported only when it is run."""
