"""git: making, refreshing, saving, comparing and carrying a workspace."""
