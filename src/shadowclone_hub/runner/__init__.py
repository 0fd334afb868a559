"""The process of one clone, which outlives the hub that started it.

`run.py` is the frame of every job: end what a dead runner left, do the job, save, and record the
ending. The jobs are in `jobs/`. `preparation.py` readies a workspace, `turn.py` holds one talk with
an agent, and everything reaches `clones.db` and the log through the `Journal`.

A runner is a new program, or a fork of the server in `fork_server.py`, which `warming.py` readies.
"""
