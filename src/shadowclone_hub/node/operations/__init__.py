"""What each call does on this machine."""
