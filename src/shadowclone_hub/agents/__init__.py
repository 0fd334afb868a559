"""The coding agents: how each is launched, spoken to, and given the owner's configuration.

Other rooms know an agent only as the `AgentKind` (kind.py) that `kind_of` (kinds.py) gives. Its
`launch` takes a `LaunchRequest`, fills the agent's private folder, and returns a command and a
`Driver` (driver.py). The driver turns the agent's messages into events and does no I/O; the runner
does that. Each kind has a folder, in which a job has the same file name as in the others:

- `launch` builds the command, from `login`, `folder` and `servers` (MCP). Only a runner loads it.
- `configuration` reads what the owner has, and `settings`, `permissions`, `instructions` and
  `skills` make a clone's of it, which `folder` writes.
- `driver` speaks the protocol, with `session`, `requests`, `errors` and `usage`.
- `conversations` moves them between folders, and `self_test` scripts the built-in model.

What several kinds do alike stands up here, under the same name where it is the same job.
"""
