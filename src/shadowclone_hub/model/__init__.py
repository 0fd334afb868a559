"""The values that every room shares: calls, results, warnings and errors. Nothing here does I/O.

A `Node` (node.py) takes a call (calls/), and returns a result (results/) or raises a `Refusal`
(refusal.py). Each field of a call has a form (fields.py), from which come its parsing
(arguments.py), its schema and its option at a terminal. Each field of a result bounds and cleans
its own value (bounded.py), so any result is safe to show. structured.py turns results into JSON and
back, with a notice (notices.py) and cut to size (fitting.py). A clone's words are masked
(masking.py, by secret_rule.py) before they leave its node, and quoted as data (quoting.py) for a
model. A risky write waits for the owner's token (confirming.py).

A node and a hub must answer `list` alike, so its rules are here too: paging.py, schedule_pages.py,
since.py, totals.py and morning.py.
"""
