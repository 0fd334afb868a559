"""A pool's member runs only sandboxed clones (rule 11), or one could take the pool's secret."""

import attrs

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.data import Malformed, structure_json
from shadowclone_hub.base.home import Home
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.model.refusal import Code, Refusal


@attrs.frozen
class _Joined:
    pool: str | None = None


def require_mode_allowed(home: Home, repository: Repository) -> None:
    """Refuse a repository that is not sandboxed, if this machine is a pool's member."""
    if repository.mode == Mode.SANDBOXED:
        return
    try:
        pool = structure_json(home.link_file.read_bytes(), _Joined).pool
    except (FileNotFoundError, Malformed):  # with a damaged file, no hub reaches this machine
        return
    if pool:
        raise Refusal(
            Code.INVALID,
            f"{repository.name} has the mode {repository.mode}, and a member of the pool {pool} "
            "runs only sandboxed clones. The owner gives it `--mode sandboxed`.",
        )
