"""What happens unasked: starting, rescuing and tidying clones."""
