"""What each call does on this machine, and why it may be refused.

A write first does all that is slow or may be refused: it settles the clone's work, asks git and
origin, and has a risk confirmed. One transaction of the `Writer` then changes the records, and a
runner does any long job. `clearing`, `origin_branch` and `outgoing` decide what may leave the
machine. A read is put together from the records, in `summaries`, `views` and `history`.
"""
