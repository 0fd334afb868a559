"""What each call does on this machine, and why it may be refused."""
