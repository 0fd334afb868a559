"""Running git, the store of objects, and whose commits are whose."""
