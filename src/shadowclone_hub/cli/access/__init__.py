"""Commands that let a phone in, or shut it out."""
