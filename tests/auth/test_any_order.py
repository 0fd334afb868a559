"""Rules 2 to 4 and 8 under any order of calls, restarts and jumps of the clock.

A plain model says what each answer must be, and the hub is asked over HTTP.
"""

import contextlib
import tempfile
from datetime import datetime, timedelta

import attrs
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    initialize,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from shadowclone_hub.base.secret import TOKEN_PREFIX, Secret
from tests.support.hub import ServedHub
from tests.support.sign_in import Client, register, returned, submit

LIFETIMES = {
    "pairing": timedelta(minutes=10),
    "form": timedelta(minutes=30),
    "code": timedelta(minutes=5),
    "access": timedelta(days=7),
    "refresh": timedelta(days=30),
}
JUMPS = [timedelta(minutes=1), timedelta(minutes=4), *LIFETIMES.values()]
SOURCE = "203.0.113.1"


@attrs.define
class PairingCode:
    text: str
    kind: str
    expires_at: datetime
    used: bool = False
    wrong_tries: int = 0


@attrs.define
class Grant:
    client: Client
    redeemed: bool = False
    ended: bool = False


@attrs.define
class Token:
    text: str
    kind: str
    grant: Grant
    expires_at: datetime
    spent: bool = False


@attrs.define
class Form:
    page: object
    client: Client
    expires_at: datetime
    approved_with: PairingCode | None = None
    code: Token | None = None
    wrong_guesses: list[str] = attrs.Factory(list)


class SignIn(RuleBasedStateMachine):
    pairing_codes = Bundle("pairing_codes")
    forms = Bundle("forms")
    tokens = Bundle("tokens")

    def __init__(self):
        super().__init__()
        self.cleanup = contextlib.ExitStack()
        folder = self.cleanup.enter_context(tempfile.TemporaryDirectory())
        self.hub = self.cleanup.enter_context(ServedHub(folder))
        self.http = self.hub.http_from(SOURCE)
        self.all_codes = []
        self.all_tokens = []
        self.node_tokens = []
        self.wrong_tries = []

    def teardown(self):
        self.cleanup.close()

    @property
    def now(self):
        return self.hub.clock()

    @initialize(target=tokens)
    def begin_with_something_to_lose(self):
        return multiple(*self.sign_in())

    @rule(target=pairing_codes, kind=st.sampled_from(["client", "node"]))
    def pair(self, kind):
        code = PairingCode(self.hub.pairing_code(kind), kind, self.now + LIFETIMES["pairing"])
        self.all_codes.append(code)
        return code

    @rule(target=forms)
    def open_form(self):
        client = register(self.hub.http)
        return Form(client.consent_page(), client, self.now + LIFETIMES["form"])

    @rule(target=tokens)
    def sign_in(self):
        codes = list(self.approve(self.open_form(), self.pair("client")))
        return multiple(*codes, *(each for code in codes for each in self.present(code, "rightly")))

    @rule(target=tokens, form=forms, typed=pairing_codes)
    def approve(self, form, typed):
        answer = submit(self.http, form.page, typed.text)
        if form.expires_at <= self.now:
            expected = 400
        elif form.approved_with is typed and not self.is_barred():
            grant = form.code.grant
            may_repeat = typed.expires_at > self.now and not grant.redeemed and not grant.ended
            expected = 303 if may_repeat else 200
        elif typed.text in form.wrong_guesses[-10:] and not self.is_barred():
            expected = 400
        else:
            expected = self.try_code(typed, "client", success=303)
            grant = Grant(form.client)
            form.wrong_guesses += [typed.text] * (expected == 400)
        assert answer.status_code == expected
        if expected != 303:
            return multiple()
        form.approved_with = typed
        form.code = self.note(returned(answer)["code"], "code", grant)
        return multiple(form.code)

    @rule(target=tokens, form=forms, typed=pairing_codes)
    def tap_twice(self, form, typed):
        return multiple(*self.approve(form, typed), *self.approve(form, typed))

    @rule(typed=pairing_codes)
    def join(self, typed):
        name = f"node-{len(self.node_tokens)}"
        answer = self.http.post("/nodes/pair", json={"code": typed.text, "name": name})
        assert answer.status_code == self.try_code(typed, "node", success=201)
        if answer.status_code == 201:
            self.node_tokens.append(answer.json()["token"])

    @rule(kind=st.sampled_from(["client", "node"]), times=st.sampled_from([1, 4, 5]))
    def guess(self, kind, times):
        form = self.open_form()
        for n in range(times):
            guess = PairingCode(f"0000-000{n}", kind, self.now)
            self.join(guess) if kind == "node" else self.approve(form, guess)

    @rule(target=tokens, token=tokens, how=st.sampled_from(["rightly", "as another client"]))
    def present(self, token, how):
        client = token.grant.client
        grant = token.grant
        client_id = client.id if how == "rightly" else register(self.hub.http).id
        if token.kind == "code":
            answer = client.exchange(token.text, client_id=client_id)
        else:
            answer = client.refresh(refresh_token=token.text, client_id=client_id)
        grant.ended |= token.spent
        succeeds = how == "rightly" and self.is_live(token)
        assert answer.status_code == (200 if succeeds else 400)
        if not succeeds:
            return multiple()
        token.spent = grant.redeemed = True
        self.note(answer.json()["access_token"], "access", grant)
        return multiple(self.note(answer.json()["refresh_token"], "refresh", grant))

    @rule(token=tokens)
    def sign_out(self, token):
        if self.is_live(token):
            assert token.grant.client.revoke(token.text).status_code == 200
            token.grant.ended = True

    @rule(jump=st.sampled_from(JUMPS), prune=st.booleans())
    def wait(self, jump, prune):
        self.hub.clock.now += jump
        if prune:
            self.hub.authority.prune()

    @rule()
    def restart(self):
        self.hub.restart()

    @invariant()
    def only_live_access_tokens_and_node_tokens_get_in(self):
        expected = {t.text: t.kind == "access" and self.is_live(t) for t in self.all_tokens}
        expected |= dict.fromkeys(self.node_tokens, True)
        identify = self.hub.authority.callers.identify
        issuer = self.hub.url
        assert {t: bool(identify(Secret(t), issuer, self.now)) for t in expected} == expected

    @invariant()
    def no_secret_is_stored(self):
        files = self.hub.home.hub_database.parent.glob("hub.db*")
        stored = b"".join(file.read_bytes() for file in files)
        assert TOKEN_PREFIX.encode() not in stored
        for code in self.all_codes[-1:]:
            assert code.text.encode() not in stored
            assert code.text.replace("-", "").encode() not in stored

    def note(self, text, kind, grant):
        self.all_tokens.append(Token(text, kind, grant, self.now + LIFETIMES[kind]))
        return self.all_tokens[-1]

    def is_live(self, token):
        spent = token.spent or (token.kind == "code" and token.grant.redeemed)
        return token.expires_at > self.now and not spent and not token.grant.ended

    def is_barred(self):
        return sum(at > self.now - timedelta(minutes=10) for at in self.wrong_tries) >= 10

    def try_code(self, typed, kind, success):
        """The status that this try must get."""
        if self.is_barred():
            return 429
        open_codes = [
            code
            for code in self.all_codes
            if code.kind == kind and code.expires_at > self.now
            if not code.used and code.wrong_tries < 5
        ]
        if typed in open_codes:
            typed.used = True
            return success
        self.wrong_tries.append(self.now)
        for code in open_codes:
            code.wrong_tries += 1
        return 400


@pytest.mark.slow
def test_rules_2_3_4_and_8_hold_in_any_order():
    run_state_machine_as_test(SignIn, settings=settings(max_examples=30, stateful_step_count=30))
