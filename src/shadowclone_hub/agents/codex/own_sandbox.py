"""Codex's own sandbox: whether it works on this machine."""

import tempfile
from pathlib import Path

from shadowclone_hub.agents.kind import LaunchRequest
from shadowclone_hub.base.programs import Command, run
from shadowclone_hub.sandbox import basic_environment

_PROBE = ("sandbox", "--permission-profile", ":read-only", "true")
_PROBE_SECONDS = 60


async def own_sandbox_works(request: LaunchRequest) -> bool:
    """Try it, since in many containers it does not start."""
    argv = [*request.agent.argv(request.environ), *_PROBE]
    with tempfile.TemporaryDirectory(dir=request.private) as empty:
        env = basic_environment(request.environ) | {"CODEX_HOME": empty, **request.policy.tag}
        return (await run(Command(argv, env, Path(empty)), seconds=_PROBE_SECONDS)).ok
