"""Tailscale's JSON is another program's, and may change."""

import json
from datetime import UTC

import trio
from hypothesis import given

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import Finished
from shadowclone_hub.system.tailscale import Tailscale
from tests.support.fuzzing import spoilt
from tests.support.tailscale import NAME, serving

MACHINE = {"DNSName": f"{NAME}.", "KeyExpiry": "2030-01-01T00:00:00Z"}
CONFIG = serving({"/": 1, "/other": 2}, public=True) | {"Foreground": {"1": {"TCP": {}}}}


@given(spoilt([{"status": {"BackendState": "Running", "Self": MACHINE}, "serve": CONFIG}]))
def test_an_odd_status_is_read_or_refused_in_words(text):
    answers = json.loads(text)

    class Odd(Tailscale):
        async def _run(self, command, *_):
            answer = answers.get(command) if isinstance(answers, dict) else answers
            return Finished(0, json.dumps(answer).encode(), "")

    try:
        mounted = trio.run(Odd("tailscale").mounted)
    except OwnerError as error:
        advice = str(error)
    else:
        advice = mounted.obstacle({1}, public=False) or ""
        assert mounted.key_expiry is None or mounted.key_expiry.tzinfo is UTC
    assert advice.isprintable()
