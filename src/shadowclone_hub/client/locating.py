"""Where a home's hub is, and the token by which a local program calls it."""

from shadowclone_hub.auth.local_tokens import mint_local_token
from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.base.errors import StorageError
from shadowclone_hub.base.home import Home
from shadowclone_hub.base.hub_schema import open_hub_database
from shadowclone_hub.base.locks import is_held
from shadowclone_hub.base.secret import Secret
from shadowclone_hub.base.settings import HubSettings, Settings
from shadowclone_hub.client.exchange import HubSilent
from shadowclone_hub.link.link_file import read_link_file


def locate_hub(home: Home) -> tuple[str, Secret]:
    """Return the hub's URL and a token for it, or raise `HubSilent`. It blocks."""
    if membership := read_link_file(home):
        return membership.url, membership.token
    if not is_held(home.listening_lock):
        raise HubSilent("The hub is not running.", reached=False)
    try:
        with open_hub_database(home) as db:
            return Settings(db, HubSettings).read().loopback_url, mint_local_token(db, utc_now())
    except StorageError as error:
        raise HubSilent(str(error), reached=False) from None
