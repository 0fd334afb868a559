"""The terminal: every command, and all that commands print.

main.py finds a command, imports its module only then, and turns a failure into a line on stderr.
The folders follow the headings of --help. A command opens what it needs through resources.py, and
prints through output.py, which keeps text from elsewhere harmless. Slow imports stand inside the
commands, so that --help and `status` answer at once. A node's words are printed as they are; what
to type next comes from a result's data (work/next_steps.py).
"""
