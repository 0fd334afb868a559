"""The views of a clone's work: `diff` and `changes`, which start in `diff`, and `file` in `files`.

Each reads the live workspace, or the saved commit once that is gone, and makes one masked text,
which `pages` cuts into pages. `pictures` scales an image by running `scale` in a sandbox.
"""
