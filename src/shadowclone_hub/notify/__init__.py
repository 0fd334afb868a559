"""Pushes to the owner's phone.

Whatever the owner should hear of is stored as an event in the outbox of hub.db. `delivery` takes
those in order, `wording` turns each into a push, and `system/ntfy.py` sends it. `settings` holds
where pushes go, in a private file of their own, since the topic and its token are secrets.
"""
