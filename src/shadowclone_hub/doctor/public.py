"""The public URL, tried from this machine through Tailscale or the owner's proxy."""

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.settings import Exposure, HubSettings
from shadowclone_hub.base.text import one_line
from shadowclone_hub.doctor.findings import Note
from shadowclone_hub.doctor.tailscale import (
    RESTART_TAILSCALE,
    check_mount_of_previews,
    uses_tailscale,
)
from shadowclone_hub.system.probe import METADATA, Response, Unreachable, ask
from shadowclone_hub.web.previews import WHOAMI_PATH

# Sent as X-Forwarded-For. It is reserved for examples, so it is no caller's real address.
_CLAIMED = "192.0.2.199"
_CERTIFICATE_FIX = (
    "Give your proxy a current, publicly trusted certificate for that name, as the Claude app "
    "needs. For a private authority, set SSL_CERT_FILE."
)
_FORWARDING_FIX = (
    "Have it set the header; in nginx, `proxy_set_header X-Forwarded-For $remote_addr;`."
)


async def check_public_url(settings: HubSettings, hub_is_open: bool) -> str | Note:
    """Check that the public URL leads to this hub, and passes on each caller's true address."""
    url = settings.public_url
    if url is None:
        return Note("None, so no phone can reach the hub. `shadowclone-hub expose` makes one.")
    if not hub_is_open:
        return Note(f"{url} is not tried while the hub is stopped or locked.")
    try:
        caller = await ask(f"{url}/whoami", headers={"X-Forwarded-For": _CLAIMED})
        if caller.fields.get("error") == "forbidden":
            return _refused_by_allowlist(url, caller)
        await _check_sign_in(settings)
    except Unreachable as cause:
        untrusted = settings.exposure is Exposure.PROXY and cause.bad_certificate
        fix = _CERTIFICATE_FIX if untrusted else _fix(settings)
        raise OwnerError(f"{url} does not answer ({cause}). {fix}") from None
    _check_forwarding(caller)
    return f"{url} leads to this hub from this machine, with X-Forwarded-For"


async def check_previews(settings: HubSettings, hub_is_open: bool) -> str | Note:
    """Check that the previews' address leads to their own port, with each caller's address."""
    url = settings.preview_url
    if url is None:
        return f"on this machine only, at {settings.preview_loopback_url}"
    if uses_tailscale(settings):
        await check_mount_of_previews(settings, running=hub_is_open)
    if not hub_is_open:
        return Note(f"{url} is not tried while the hub is stopped or locked.")
    fix = RESTART_TAILSCALE
    if settings.exposure is Exposure.PROXY:
        fix = f"Have your proxy pass every path there to {settings.preview_loopback_url}."
    try:
        caller = await ask(url + WHOAMI_PATH, headers={"X-Forwarded-For": _CLAIMED})
    except Unreachable as cause:
        untrusted = settings.exposure is Exposure.PROXY and cause.bad_certificate
        fix = _CERTIFICATE_FIX if untrusted else fix
        raise OwnerError(f"{url} does not answer ({cause}). {fix}") from None
    if caller.fields.get("error") == "forbidden":
        return _refused_by_allowlist(url, caller)
    if caller.fields.get("previews") != url:
        raise OwnerError(f"{url} answers {caller.status}, and not as this hub's previews do. {fix}")
    _check_forwarding(caller)
    if settings.allow:
        return Note(f"{url} leads to them. The allowlist applies, so a phone must be on it.")
    return f"{url} leads to them from this machine, with X-Forwarded-For"


async def _check_sign_in(settings: HubSettings) -> None:
    """Check the two answers with which every client begins."""
    url = settings.issuer
    metadata = await ask(url + METADATA)
    if metadata.fields.get("issuer") != url:
        raise OwnerError(
            f"{url}{METADATA} answers {metadata.status}, and not as this hub does. {_fix(settings)}"
        )
    challenge = await ask(settings.connector_url, method="POST")
    if challenge.status != 401 or url not in challenge.headers.get("WWW-Authenticate", ""):
        raise OwnerError(
            f"{settings.connector_url} answers {challenge.status}, without the hub's "
            f"WWW-Authenticate header. {_fix(settings)}"
        )


def _check_forwarding(caller: Response) -> None:
    """Check that the proxy sets X-Forwarded-For itself."""
    if not caller.fields.get("forwarded"):
        raise OwnerError(
            "The proxy sends no X-Forwarded-For, so to the allowlist and the limits all callers "
            f"are this machine. {_FORWARDING_FIX}"
        )
    if caller.fields.get("address") == _CLAIMED:
        raise _believes_callers()


def _refused_by_allowlist(url: str, refusal: Response) -> Note:
    """Judge the allowlist's refusal of this machine, which names the address that the hub saw."""
    message = one_line(str(refusal.fields.get("error_description")))
    if _CLAIMED in message:
        raise _believes_callers()
    return Note(f"{url} leads to a hub, which lets this machine check no more: {message}")


def _believes_callers() -> OwnerError:
    """Make the error for a proxy that passes on a caller's own X-Forwarded-For."""
    return OwnerError(
        "The proxy passes on a caller's own X-Forwarded-For, so anyone can claim an address on "
        f"the allowlist. {_FORWARDING_FIX}"
    )


def _fix(settings: HubSettings) -> str:
    """Say what the owner does about a public URL that does not lead here."""
    if settings.exposure is Exposure.PROXY:
        return (
            f"Have your proxy pass every path to {settings.loopback_url}, or give its right "
            "address with `shadowclone-hub expose --url URL`."
        )
    return RESTART_TAILSCALE
