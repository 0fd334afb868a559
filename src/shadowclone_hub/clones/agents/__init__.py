"""One driver for each wire protocol, which does no I/O, and how each agent is launched."""
