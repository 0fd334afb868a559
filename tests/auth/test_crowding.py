"""The limits on unapproved clients and open consents. A flood cannot shut the owner out."""

import threading
from concurrent.futures import ThreadPoolExecutor

from shadowclone_hub.auth.consents import AuthorizationRequest
from tests.support.caps import capped
from tests.support.sign_in import CALLBACK, connect, register, returned, sign_in, submit
from tests.support.waiting import until

OWNER = "203.0.113.7"
FLOOD = "198.51.100.9"


def count(hub, table):
    return hub.authority.db.value(f"SELECT count(*) FROM {table} WHERE approved_at IS NULL")


def add_clients(hub, sources):
    with hub.authority.db.transaction():
        return [hub.authority.clients.register("Flood", [CALLBACK], None, each) for each in sources]


def add_consents(hub, client, sources):
    request = AuthorizationRequest(hub.url, CALLBACK, "x" * 43, None)
    with hub.authority.db.transaction():
        return [hub.authority.consents.open(client, request, each) for each in sources]


def test_past_1000_unapproved_clients_the_source_with_the_most_gives_way(hub):
    approved = sign_in(hub.http_from(FLOOD), hub.pairing_code())
    waiting = register(hub.http_from(OWNER))
    oldest, second, *_ = add_clients(hub, [FLOOD] * 998)
    register(hub.http_from(FLOOD))
    assert count(hub, "clients") == 1000
    assert hub.authority.clients.find(oldest.id)
    with capped():
        register(hub.http_from("192.0.2.1"))
    assert count(hub, "clients") == 1000
    assert hub.authority.clients.find(oldest.id) is None
    assert hub.authority.clients.find(second.id)
    assert waiting.authorize(hub.pairing_code())
    assert approved.has_access()


def test_past_1000_open_consents_the_source_with_the_most_gives_way(hub):
    waiting = register(hub.http_from(OWNER))
    flooder = register(hub.http_from(FLOOD))
    page = waiting.consent_page()
    oldest, second, *_ = add_consents(hub, hub.authority.clients.find(waiting.id), [FLOOD] * 998)
    flooder.consent_page()
    assert count(hub, "consents") == 1000
    assert hub.authority.consents.find(oldest)
    with capped():
        flooder.consent_page()
    assert count(hub, "consents") == 1000
    assert hub.authority.consents.find(oldest) is None
    assert hub.authority.consents.find(second)
    assert "code" in returned(submit(waiting.http, page, hub.pairing_code()))


def test_the_owner_signs_in_during_a_flood_of_registrations(hub):
    add_clients(hub, (f"198.51.100.{n % 100}" for n in range(1000)))
    over = threading.Event()
    statuses = []

    def flood(n):
        with connect(hub.url, source=f"198.51.100.{n}") as http:
            while not over.is_set():
                statuses.append(
                    http.post("/register", json={"redirect_uris": CALLBACK}).status_code
                )

    with ThreadPoolExecutor(50) as threads:
        floods = threads.map(flood, range(50))
        try:
            until(lambda: len(statuses) > 100, "the flood to rise")
            client = sign_in(hub.http_from(OWNER), hub.pairing_code())
            client.keep(client.refresh())
            assert client.has_access()
        finally:
            over.set()
    list(floods)
    assert set(statuses) <= {201, 429}
    assert count(hub, "clients") <= 1000
