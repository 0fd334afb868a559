"""The documents that tell a client how to sign in, at each path where clients look for them."""

from quart import Blueprint, Response, request

from shadowclone_hub.web.pages import HOW_TO_CONNECT, page
from shadowclone_hub.web.requests import SCOPE, respond, visitor

AUTH_METHODS = ("none", "client_secret_post", "client_secret_basic")
GRANT_TYPES = ("authorization_code", "refresh_token")
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
SERVER_METADATA = "/.well-known/oauth-authorization-server"


async def protected_resource() -> dict[str, object]:
    """Describe /mcp as a protected resource (RFC 9728)."""
    settings = visitor().settings
    return {
        "resource": settings.connector_url,
        "resource_name": "shadowclone-hub",
        "authorization_servers": [settings.issuer],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }


async def authorization_server() -> dict[str, object]:
    """Describe the endpoints and methods of sign-in (RFC 8414)."""
    issuer = visitor().settings.issuer
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/authorize",
        "token_endpoint": f"{issuer}/token",
        "registration_endpoint": f"{issuer}/register",
        "revocation_endpoint": f"{issuer}/revoke",
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "authorization_response_iss_parameter_supported": True,
    }


async def welcome() -> Response:
    """Show a person who opens the address how to connect."""
    url = visitor().settings.connector_url
    return respond(page(200, "notice", title="The hub is running", text=HOW_TO_CONNECT, url=url))


async def whoami() -> dict[str, object]:
    """Return the caller's address, so that `doctor` sees what the proxy says of a caller."""
    return {"address": str(visitor().address), "forwarded": "X-Forwarded-For" in request.headers}


def discovery_routes() -> Blueprint:
    """Make the routes that need no token and change nothing."""
    routes = Blueprint("discovery", __name__)
    routes.get("/")(welcome)
    routes.get("/whoami")(whoami)
    documents = {RESOURCE_METADATA: protected_resource, SERVER_METADATA: authorization_server}
    for path, document in documents.items():
        for alias in (path, f"{path}/mcp", f"/mcp{path}"):
            routes.get(alias)(document)
    return routes
