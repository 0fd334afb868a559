"""This machine's clones, as the `Node` that the tools call.

`local.py` sends each call to its module in `operations/`. Every write to a clone goes through the
`Writer`, which makes it happen exactly once. While a hub or a link runs, `triggers/` starts and
wakes clones without the owner, `previews/` runs their apps, and the janitor removes what is old.
`reporting.py` says what has changed. `backup_file.py` and `bundle_file.py` hold the formats of a
backup and of a clone that moves.
"""
