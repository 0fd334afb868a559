"""Where the branch is that a clone's pull request would be merged into."""

from pathlib import Path

from shadowclone_hub.forge.github.api import Api
from shadowclone_hub.forge.github.hosts import may_be_github
from shadowclone_hub.forge.github.places import (
    Place,
    origin_and_upstream,
    place_of_origin,
    remote_for,
)
from shadowclone_hub.forge.unattended import Environ, refusing
from shadowclone_hub.model.refusal import Code, Refusal


async def remote_of_pulls(repository: Path, environ: Environ, pull_url: str | None) -> str | None:
    """Return the remote that has this pull request or would get one, or None outside GitHub.

    That is origin, unless origin is a fork.
    """
    with refusing("Nothing was merged"):
        origin = await place_of_origin(repository, environ)
        # In doubt it is no plain origin, since an administrator's push passes protections.
        if pull_url is None and not (origin and may_be_github(origin.host, environ)):
            return None
        place = Place.of_link(pull_url)[0] if pull_url else origin
        assert place
        api = Api(place.host, environ)
        if step := await api.missing_login():
            raise Refusal(Code.FAILED, f"Nothing was merged. For GitHub to merge it, {step}.")
        if origin and not pull_url:
            origin, place = await origin_and_upstream(repository, api, origin)
        return "origin" if place == origin else await remote_for(repository, environ, place)
