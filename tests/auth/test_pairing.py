"""Rule 2: each authorization takes PKCE and a pairing code. Rule 8: codes come in two kinds."""

import re
from functools import partial

import pytest

from tests.support.racing import at_once
from tests.support.sign_in import refusal, register, returned, rpc, submit

WRONG = "0000-0000"  # no code has a zero


def try_code(hub, code, source=None):
    """The status of the answer to a code on a new client's form."""
    http = hub.http_from(source)
    return submit(http, register(http).consent_page(), code).status_code


def try_node_code(hub, code, name="laptop"):
    return hub.http.post("/nodes/pair", json={"code": code, "name": name})


@pytest.mark.parametrize(
    "changes",
    [
        {"code_challenge": None, "code_challenge_method": None},
        {"code_challenge": None},
        {"code_challenge": "short"},
        {"code_challenge_method": None},
        {"code_challenge_method": "plain"},
    ],
)
def test_rule_2_there_is_no_form_without_s256(hub, changes):
    back = returned(register(hub.http).consent_page(**changes))
    assert back["error"] == "invalid_request"
    assert "code" not in back


def test_rule_2_only_the_verifier_redeems_an_authorization_code(hub):
    client = register(hub.http)
    code = client.authorize(hub.pairing_code())
    for verifier in (None, "", "x" * 43, client.challenge):
        assert refusal(client.exchange(code, code_verifier=verifier)) == (400, "invalid_grant")
    assert client.exchange(code).status_code == 200


def test_rule_2_a_client_cannot_opt_out_with_an_empty_verifier(hub):
    client = register(hub.http)
    client.verifier = ""
    assert refusal(client.exchange(client.authorize(hub.pairing_code()))) == (400, "invalid_grant")


@pytest.mark.parametrize("typed", ["", " ", "-", WRONG, "' OR 1=1 --", "%"])
def test_rule_2_nothing_is_approved_without_the_code(hub, typed):
    hub.pairing_code()
    assert try_code(hub, typed) == 400
    assert hub.authority.approved_clients() == []


def test_rule_2_an_approved_client_needs_a_code_to_authorize_again(hub):
    client = hub.sign_in()
    assert submit(hub.http, client.consent_page(), WRONG).status_code == 400


def test_rule_2_a_code_is_good_for_one_use(hub):
    code = hub.pairing_code()
    assert [try_code(hub, code), try_code(hub, code)] == [303, 400]


def test_rule_2_uses_of_one_code_at_once_give_one_success(hub):
    code = hub.pairing_code()
    pages = [register(hub.http).consent_page() for _ in range(8)]
    answers = at_once(*(partial(submit, hub.http, page, code) for page in pages))
    assert sorted(answer.status_code for answer in answers) == [303] + [400] * 7
    assert len(hub.authority.approved_clients()) == 1


def test_rule_2_uses_of_one_node_code_at_once_give_one_success(hub):
    code = hub.pairing_code("node")
    answers = at_once(*(partial(try_node_code, hub, code, f"node-{n}") for n in range(8)))
    assert sorted(answer.status_code for answer in answers) == [201] + [400] * 7


def test_rule_2_a_code_is_good_for_10_minutes(hub):
    first = hub.pairing_code()
    second = hub.pairing_code()
    hub.clock.advance(minutes=10, milliseconds=-1)
    assert try_code(hub, first) == 303
    hub.clock.advance(milliseconds=1)
    assert try_code(hub, second) == 400


@pytest.mark.parametrize(("wrong_tries", "status"), [(4, 303), (5, 400)])
def test_rule_2_the_fifth_wrong_try_locks_every_open_code(hub, wrong_tries, status):
    codes = [hub.pairing_code(), hub.pairing_code()]
    for n in range(wrong_tries):
        assert try_code(hub, WRONG, f"203.0.113.{n}") == 400
        hub.restart()
    assert [try_code(hub, code) for code in codes] == [status, status]
    assert try_code(hub, hub.pairing_code()) == 303


def test_rule_2_wrong_tries_at_once_are_all_counted(hub):
    code = hub.pairing_code()
    page = register(hub.http).consent_page()
    at_once(*(partial(submit, hub.http, page, f"0000-000{n}") for n in range(5)))
    assert submit(hub.http, page, code).status_code == 400


def test_rule_2_a_guess_counts_again_on_another_form_or_once_it_is_forgotten(hub):
    page = register(hub.http).consent_page()
    for n in range(11):
        submit(hub.http_from(f"203.0.113.{n}"), page, f"0-{n}")
    code = hub.pairing_code()
    for guess in ("0-10", "0 1", "0-0"):  # only the last is more than ten guesses ago
        submit(hub.http, page, guess)
    assert hub.authority.db.value("SELECT wrong_tries FROM pairing_codes") == 1
    assert [try_code(hub, "0-10") for _ in range(4)] == [400] * 4
    assert try_code(hub, code) == 400


def test_a_refusal_says_what_became_of_a_dead_code_and_nothing_of_an_open_one(hub):
    def words(code):
        page = submit(hub.http, register(hub.http).consent_page(), code).text
        return re.search(r'role="alert">(.*?)[.,]', page)[1]

    used = hub.pairing_code()
    old = hub.pairing_code()
    try_code(hub, used)
    assert words(used) == "That pairing code has been used already"
    hub.clock.advance(minutes=10)
    assert words(old) == "That pairing code is over 10 minutes old"
    assert words(hub.pairing_code("node")) == words(WRONG) == "That pairing code is wrong"


def test_rule_8_neither_kind_of_code_does_the_job_of_the_other(hub):
    client_code = hub.pairing_code()
    node_code = hub.pairing_code("node")
    assert try_code(hub, node_code) == 400
    assert refusal(try_node_code(hub, client_code)) == (400, "invalid_grant")
    assert try_code(hub, client_code) == 303
    assert try_node_code(hub, node_code).status_code == 201


def test_rule_8_wrong_tries_lock_only_their_own_kind(hub):
    client_code = hub.pairing_code()
    node_code = hub.pairing_code("node")
    for _ in range(5):
        try_node_code(hub, WRONG)
    assert try_node_code(hub, node_code).status_code == 400
    assert try_code(hub, client_code) == 303


def test_rule_8_a_node_token_reaches_the_tools_of_a_client(hub):
    as_node = rpc(hub.http, hub.join("laptop"), "tools/list").json()
    assert as_node["result"]["tools"] == hub.sign_in().rpc("tools/list").json()["result"]["tools"]


@pytest.mark.parametrize(
    "retype",
    [
        str.lower,
        lambda code: code.replace("-", ""),
        lambda code: f"  {' '.join(code)}\r\n",
        lambda code: "\ufeff" + code.replace("-", "\N{EN DASH}\N{NO-BREAK SPACE}"),
        lambda code: "".join(chr(ord(each) + 0xFEE0) for each in code),
        lambda code: f"Pairing code: {code}  (one use, 10 minutes)\n\nAdd it, and enter the code.",
        lambda code: f"shadowclone-hub join https://code.example.com --code {code}",
    ],
    ids=[
        "lower case",
        "no dash",
        "spaces",
        "pasted",
        "full width",
        "all that pair prints",
        "a command",
    ],
)
def test_a_code_works_however_it_is_typed(hub, retype):
    assert try_code(hub, retype(hub.pairing_code())) == 303


def test_codes_differ_and_have_no_look_alike_characters(hub):
    codes = {hub.pairing_code() for _ in range(50)}
    assert len(codes) == 50
    assert all(re.fullmatch(r"[2-9A-HJKMNP-Z]{4}-[2-9A-HJKMNP-Z]{4}", code) for code in codes)
