"""The coding agents: how each is launched, spoken to, and given the owner's configuration.

Other rooms know an agent only as the `AgentKind` (kind.py) that `kind_of` (kinds.py) gives. Its
`launch` takes a `LaunchRequest`, fills the agent's private folder, and returns a command and a
`Driver` (driver.py). The driver turns the agent's messages into events and does no I/O; the runner
does that. Each kind has a folder, in which a job has the same file name as in the others:

- `launch` builds the command, from `login`, `folder` and `servers` (MCP). Only a runner loads it.
- `configuration` reads what the owner has, and `settings`, `permissions`, `instructions` and
  `skills` make a clone's of it, which `folder` writes. `own_sandbox` tries the agent's own.
- `driver` speaks the protocol, with `session`, `requests`, `tools`, `errors` and `usage`.
- `conversations` finds them and moves them between folders, and `open_sessions` tells what the
  owner's own are doing.
- `self_test` scripts the built-in model, which `stand_in.py` serves.

A kind lacks the files for which it has no job, and has a few for jobs that only it has. What
several kinds do alike stands up here, under the same name where it is the same job. `strays.py`
keeps an agent in its own copy of the repository, and `taint.py` keeps a clone's files out of its
configuration.
"""
