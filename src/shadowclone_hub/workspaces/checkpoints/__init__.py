"""Checkpoints: keeping what the owner's commands write apart from the agent's work.

The agent shares its workspace with the setup, the check and read-only turns. Before one of the
last two runs, `restoring.take_checkpoint` records the workspace's state, with a copy of `.git` that
`git_folder` makes, and `restoring.restore_checkpoint` returns to it afterwards. Ignored files and
those that the setup left stay as they are unless `untracked` copied them, and `authorship` tells
them from the agent's by the time of their last change. The checkpoint is one note, outside the
workspace, and each step ends with one write of it. So a runner that is killed leaves a checkpoint
open, and the next one restores it before anything is saved.
"""
