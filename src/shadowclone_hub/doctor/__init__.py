"""`doctor`: checks each step on the way from a phone to a clone. No check changes a setting.

A check is a function that returns what it saw, or a `Note`, or raises the `OwnerError` that names
the cause and the fix. `findings` runs checks side by side and turns each into a `Diagnosis`.
`checkup` chooses which a home gets, and the other files hold them by subject. `tailscale` also has
the watch that a running hub keeps on its own address.
"""
