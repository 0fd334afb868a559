"""What every other room stands on. Nothing here knows what a clone does.

`home` says where each file lives. `database` wraps SQLite, whose tables are in `schema` and
`hub_schema`, and `upgrade` migrates them. Processes tell each other of changes through `wakeups`,
and prove that they live by holding `locks`. The plumbing stands here once: running `programs`,
parsing `data`, decoding and cleaning `text`, writing `files`, removing `trees`, following
`symlinks`, and trying again with `backoff`.
"""
