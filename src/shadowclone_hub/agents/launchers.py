"""Imports the code that launches and drives each kind of agent.

A kind imports that only as it launches, since a node never does, and so need not hold it. A runner
imports this module at its start, so that the package may be upgraded under it.
"""

from shadowclone_hub.agents.acp import launch as acp
from shadowclone_hub.agents.claude import launch as claude
from shadowclone_hub.agents.codex import launch as codex

__all__ = ["acp", "claude", "codex"]
