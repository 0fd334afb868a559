"""A node's environment: one recorded value, so it does not matter which process starts a runner."""

import json
import os
from collections.abc import Mapping

from shadowclone_hub.base.data import MALFORMED, converter
from shadowclone_hub.base.home import Home, write_private

# The variable that holds the id of the clone that a process belongs to.
MARK = "SHADOWCLONE_HUB_CLONE"
# For a runner and its helpers, which no clone's end takes along, even if that clone started them.
RUNNER_MARK = {MARK: "runner"}


def record_environment(home: Home, environ: Mapping[str, str]) -> None:
    if _recorded(home) != dict(environ):
        write_private(home.environment_file, json.dumps(dict(environ)))


def node_environment(home: Home) -> dict[str, str]:
    """With no record, a process of the last release started this one, and passed on its own."""
    return _recorded(home) or dict(os.environ)


def _recorded(home: Home) -> dict[str, str] | None:
    try:
        return converter.structure(json.loads(home.environment_file.read_bytes()), dict[str, str])
    except (FileNotFoundError, *MALFORMED):
        return None
