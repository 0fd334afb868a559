"""The one hook of an unconfined clone, which keeps Codex out of the repository's other copies."""

import json
import shlex
from pathlib import Path

from shadowclone_hub.agents import strays
from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.base.home import write_private
from shadowclone_hub.sandbox.inside import PYTHON

# Read on import, so that an upgrade under a running runner changes nothing.
_SCRIPT = Path(strays.__file__).read_text(encoding="utf-8")


def install_hook(job: LaunchRequest) -> Json:
    """Gives the settings that name it. Codex is told to trust all hooks, so no other may stay."""
    script, places = job.private / "strays.py", job.private / "places.json"
    (job.private / "hooks.json").unlink(missing_ok=True)
    write_private(script, _SCRIPT)
    write_private(places, json.dumps(job.places))
    hook = {"type": "command", "command": shlex.join(map(str, (PYTHON, "-IS", script, places)))}
    return {"hooks": {strays.EVENT: [{"matcher": strays.TOOLS, "hooks": [hook]}]}}
