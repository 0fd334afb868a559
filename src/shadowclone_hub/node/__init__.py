"""This machine's clones, as the `Node` that the tools call.

`local.py` sends each call to its module in `operations/`. Every write goes through the `Writer`,
which makes it happen exactly once. While a hub or a link runs, `triggers/` wakes clones without the
owner, and the janitor removes what is old. `reporting.py` says what has changed.
"""
