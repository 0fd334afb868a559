"""Commands that work with clones."""
