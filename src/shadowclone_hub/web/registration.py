"""POST /register (RFC 7591). It keeps what is usable, and leaves unset fields out of its answer."""

from quart import Blueprint

from shadowclone_hub.auth.clients import Clients
from shadowclone_hub.auth.errors import OAuthError
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.web.discovery import AUTH_METHODS, GRANT_TYPES
from shadowclone_hub.web.requests import SCOPE, json_object, visitor
from shadowclone_hub.web.write_queue import queued_write


def registration_routes(clients: Clients) -> Blueprint:
    """Make the route of /register."""
    routes = Blueprint("registration", __name__)

    @routes.post("/register")
    async def register() -> tuple[dict[str, object], int]:
        """Store a new client, and answer with its id and any secret."""
        metadata = await json_object("invalid_client_metadata")
        asked = metadata.get("token_endpoint_auth_method")
        method = asked if asked in AUTH_METHODS else "none"
        secret = None if method == "none" else Secret.mint()
        name = next(iter(_strings(metadata.get("client_name"))), "")
        redirect_uris = _strings(metadata.get("redirect_uris"))
        if any(map(visitor().settings.leads_to_previews, redirect_uris)):
            description = "That is the address of this hub's previews, where no client runs."
            raise OAuthError("invalid_redirect_uri", description)
        client = await queued_write(clients.register, name, redirect_uris, secret, visitor().source)
        answer: dict[str, object] = {
            "client_id": client.id,
            "client_id_issued_at": int(client.registered_at.timestamp()),
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "token_endpoint_auth_method": method,
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
            "scope": SCOPE,
        }
        if secret:
            answer |= {"client_secret": secret.reveal(), "client_secret_expires_at": 0}
        return answer, 201

    return routes


def _strings(value: object) -> list[str]:
    """Return the strings in a field that may be one value or a list."""
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]
