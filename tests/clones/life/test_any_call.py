"""An odd argument gets a result or a refusal from a real node, and costs no clone its work."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from shadowclone_hub.link.frames import decode
from shadowclone_hub.model.arguments import ARGUMENTS
from tests.support.fuzzing import spoilt
from tests.support.texts import any_text

ODDITIES = (
    *("-1", "0", "1", "9" * 15, "--help", "-", "..", "../a", "/", ".git/config", "a", "a/", "*"),
    *(":(top)a", "@{", "HEAD~9", "last", "turn", "%", "9" * 150 + "d", "0001-01-01T00:00Z"),
    *("log_9", "diff_9_9_9", "file_0_0_0", "a:0-9999999:b", "../a:1:b", ".:1:b", "a\nb:1:c"),
)
# The calls that may run on what is typed, with no agent, shell or server.
USUAL = [
    ("list", {}),
    ("sessions", {}),
    *(("get", {"id": None, "view": view}) for view in ("diff", "changes", "turns", "log")),
    ("get", {"id": None, "view": "file", "path": "a"}),
    ("start", {"task": "a"}),
    ("schedule", {"task": "a", "when": "@daily", "timezone": "UTC"}),
    ("attach", {"id": None, "name": "a.png", "data": "YWJj", "size": 3}),
    ("send", {"id": None, "text": "a"}),
]
PLACES = [
    (operation, usual, each.name)
    for operation, usual in USUAL
    for each in ARGUMENTS[operation]
    if each.name not in ("wait", "issue", "pull")  # those two ask GitHub
]


def test_any_text_in_any_argument(own_node):
    clone = own_node.finish("run: echo 1 > a")
    own_node.wait_for_runners()
    own_node.configure(max_clones=0, daily_clones=1000)

    @settings(max_examples=60)
    @given(st.sampled_from(PLACES), st.sampled_from(ODDITIES) | any_text)
    def check(place, text):
        operation, usual, name = place
        arguments = {key: value or clone["id"] for key, value in usual.items()} | {name: text}
        if error := own_node.attempt(operation, **arguments).get("error"):
            assert error["code"] in ("invalid", "not_found", "limit"), error
            assert "\x1b" not in error["message"]

    check()
    assert own_node.saved(clone, "a") == "1"


def test_a_spoilt_order_from_the_hub_pauses_no_schedule_that_it_does_not_name(own_node):
    own_node.call("schedule", task="a", when="@yearly", timezone="UTC")

    @settings(max_examples=40)
    @given(spoilt([{"type": "pause", "ids": ["s12345678"]}]))
    @example('{"type": "pause", "ids": [""]}')
    @example(r'{"type": "pause", "ids": ["\ud800"]}')
    def check(text):
        if frame := decode(text):
            own_node.node.pause_revoked(frame.ids)
        assert own_node.call("list")["schedules"][0]["paused"] is None

    check()


def test_a_spoilt_order_to_forget_is_ignored_or_obeyed_once(own_node):
    id = own_node.call("schedule", task="a", when="@yearly", timezone="UTC")["schedule"]["id"]

    @settings(max_examples=20)
    @given(spoilt([{"type": "forget", "order": "a1"}]))
    @example(r'{"type": "forget", "order": "\ud800"}')
    def check(text):
        if frame := decode(text):
            own_node.node.forget_remembered(frame.order)
            own_node.attempt("schedule", id=id)
            own_node.node.forget_remembered(frame.order)
        assert own_node.call("list")["schedules"][0]["paused"] is None

    check()
    own_node.node.forget_remembered(decode('{"type": "forget", "order": "last"}').order)
    assert own_node.call("list")["schedules"][0]["paused"] == "locked"
