"""What the tests share: real programs, an owner at a terminal, and the few fakes."""
