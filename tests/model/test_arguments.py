import base64
import json

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.mcp.schemas import TOOLS
from shadowclone_hub.model.arguments import (
    ARGUMENTS,
    OPERATIONS,
    parse_call,
    parse_with_warning,
    to_params,
)
from shadowclone_hub.model.calls import (
    CLONE_TOOL,
    MOST_ATTACHMENT_BYTES,
    MOST_PART_BYTES,
    SESSIONS_TOOL,
    Get,
    Start,
    View,
)
from shadowclone_hub.model.comments import MOST_COMMENTS, Comments
from shadowclone_hub.model.fields import Base64, Choice, Count, Entrants, Flag, Seconds
from shadowclone_hub.model.names import choose_repository
from shadowclone_hub.model.refusal import Refusal
from tests.support.caps import capped
from tests.support.fuzzing import spoilt
from tests.support.texts import any_json, any_text

ID = "abcd1234"
TASK = {"task": "a"}
SEND = {"id": ID, "text": "a"}
PART = {"id": ID, "name": "a.png", "data": "YWJj", "size": 3}
COMMENT = {"path": "a", "start_line": 1, "line": 2, "side": "LEFT", "text": "b"}


def get(**arguments):
    return parse_call(SESSIONS_TOOL, {"operation": "get", "id": ID, **arguments})


def parsed(operation, arguments):
    return parse_with_warning(OPERATIONS[operation].tool, {"operation": operation, **arguments})


def call_of(operation, arguments):
    return parsed(operation, arguments)[0]


def refusal_of(work, *arguments):
    with pytest.raises(Refusal) as caught:
        work(*arguments)
    return caught.value


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        *((12, 12), ("12", 12), (" 1.5S ", 1.5)),
        *(("true", 50), (True, 50), ("False", 0)),
        *((None, 0), ("", 0), (-3, 0), (51, 50), ("1e999", 50)),
    ],
)
def test_wait_takes_what_models_send(given, seconds):
    assert get(wait=given).wait == seconds


@pytest.mark.parametrize("nothing", [None, "", "  \r\n"])
def test_an_empty_optional_argument_is_absent(nothing):
    assert get(node=nothing, view=nothing, path=nothing, cursor=nothing) == Get(id=ID)


def test_case_and_padding_do_not_matter_in_names():
    arguments = {"operation": " GET", "id": "\ufeffABCD1234\r\n", "node": "Desk ", "view": "Log"}
    assert parse_call(SESSIONS_TOOL, arguments) == Get(id=ID, node="desk", view=View.LOG)


def test_an_id_of_digits_may_come_as_a_number():
    assert get(id=12345678).id == "12345678"


def test_a_path_is_exact_and_implies_the_diff():
    assert get(path=" A.txt") == Get(id=ID, view=View.DIFF, path=" A.txt")


@pytest.mark.parametrize(
    ("operation", "needed", "unused", "named"),
    [
        ("list", {}, {"id": ID, "why": 1}, "`id`, `why`"),
        ("get", {"id": ID, "view": "log"}, {"path": "a", "since": "turn"}, "`path`, `since`"),
        ("get", {"id": ID, "view": "changes"}, {"path": "a"}, "`path`"),
        ("publish", {"id": ID}, {"base": "main", "title": "A title"}, "`base`, `title`"),
        ("stop", {"id": ID}, {"issue": 3}, "`issue`"),
        ("list", {}, dict.fromkeys("abcdefgh", 1), "`g`, `h`"),
        ("list", {}, dict.fromkeys("abcdefghi", 1), "`h` and 1 more"),
        ("list", {}, {f"{number}\x1b" + "x" * 999: 1 for number in range(500)}, "and 492 more"),
    ],
)
def test_an_argument_with_no_use_is_named_and_changes_nothing(operation, needed, unused, named):
    needed = needed | {"request_id": "r"} if operation in ("publish", "stop") else needed
    call, warning = parsed(operation, needed | unused)
    assert (call, None) == parsed(operation, needed)
    assert warning.endswith(f"{named}.")
    assert len(warning) < 400
    assert "\x1b" not in warning


def test_the_fillers_that_some_models_send_for_every_argument_count_as_absent():
    fillers = {"issue": 0, "pull": None, "from": " ", "agents": [], "data": "", "offset": 0}
    for operation, needed in (("start", TASK), ("send", SEND)):
        needed = needed | {"request_id": "r"}
        assert parsed(operation, needed | fillers) == (call_of(operation, needed), None)


@pytest.mark.parametrize(
    ("operation", "arguments", "attribute", "value"),
    [
        ("start", {"issue": " #12 "}, "issue", 12),
        ("start", {"pull": 7.0}, "pull", 7),
        ("start", TASK | {"kind": "Plan\r\n"}, "kind", "plan"),
        ("start", TASK | {"from": " LAST"}, "from_", "last"),
        ("start", TASK | {"agents": "Claude: Opus, codex,"}, "agents", ("claude:Opus", "codex")),
        ("start", TASK | {"agents": '["a", "b:x:1"]'}, "agents", ("a", "b:x:1")),
        ("start", TASK | {"agents": ["a"] * 4}, "agents", ("a",) * 4),
        ("send", {"id": ID, "base": "main"}, "text", None),
        ("get", {"id": ID, "brief": "True"}, "brief", True),
        ("get", {"id": ID, "since": "Turn"}, "view", "diff"),
        ("get", {"id": ID, "path": "a", "cursor": "file_0_0_9"}, "view", "file"),
        ("get", {"id": ID, "since": "turn", "cursor": "changes_0_0_9"}, "view", "changes"),
        ("get", {"id": ID, "view": "summary", "path": "a", "cursor": "diff_0_0_9"}, "path", "a"),
        ("list", {"state": "ARCHIVED"}, "state", "archived"),
        ("attach", PART | {"data": "data:image/png;base64,YW\r\nI"}, "data", b"ab"),
        ("attach", PART | {"data": "-_8=", "offset": "1"}, "data", b"\xfb\xff"),
        ("attach", PART | {"size": MOST_ATTACHMENT_BYTES}, "size", 10 * 1024 * 1024),
    ],
)
def test_a_new_argument_takes_what_people_and_models_send(operation, arguments, attribute, value):
    assert getattr(call_of(operation, arguments), attribute) == value


@pytest.mark.parametrize(
    ("operation", "arguments", "code", "advice"),
    [
        ("start", {"from": ID}, "invalid", "needs `task`"),
        ("start", {"issue": 1, "pull": 2}, "invalid", "not both"),
        ("start", {"issue": "https://example.com/1"}, "invalid", "whole number"),
        ("start", {"pull": -1}, "invalid", "whole number"),
        ("start", {"pull": 1, "from": ID}, "invalid", "only one"),
        ("start", TASK | {"effort": "huge"}, "invalid", "high, low, max, medium"),
        ("start", TASK | {"agents": ["a"]}, "invalid", "2 to 4"),
        ("start", TASK | {"agents": ["a"] * 5}, "invalid", "2 to 4"),
        ("start", TASK | {"agents": "a,:m"}, "invalid", "AGENT:MODEL"),
        ("start", TASK | {"agents": "a,b", "model": "m"}, "invalid", "Leave out"),
        ("start", TASK | {"data": "YWJj"}, "invalid", "pass it to `attach`"),
        ("send", SEND | {"from": ID}, "invalid", "pass it to `start`"),
        ("send", {"id": ID, "kind": "change", "task": "a"}, "invalid", "`text` in place of `task`"),
        ("start", {"issue": 1, "text": "a"}, "invalid", "`task` in place of `text`"),
        ("send", {"id": ID, "effort": "low"}, "invalid", "needs `text`"),
        ("get", {"id": ID, "brief": "a bit"}, "invalid", "true or false"),
        ("attach", PART | {"data": "é!"}, "invalid", "base64"),
        ("attach", PART | {"offset": 1}, "invalid", "do not fit"),
        ("attach", PART | {"name": "../a"}, "invalid", "plain file name"),
        ("attach", PART | {"name": "a\nb"}, "invalid", "plain file name"),
        ("attach", PART | {"name": "é" * 101}, "limit", "200 bytes"),
        ("attach", PART | {"size": MOST_ATTACHMENT_BYTES + 1}, "limit", "10 MiB"),
    ],
)
def test_a_call_that_cannot_mean_what_it_says_is_refused(operation, arguments, code, advice):
    refusal = refusal_of(call_of, operation, arguments)
    assert refusal.code == code, refusal
    assert advice in refusal.message, refusal


def test_the_largest_part_fits_in_a_request_and_a_larger_one_is_refused():
    def part(size):
        data = base64.b64encode(bytes(size)).decode()
        return call_of("attach", PART | {"data": data, "size": size})

    assert len(json.dumps(to_params(part(MOST_PART_BYTES)))) < 256 * 1024 - 4096
    assert "in parts" in refusal_of(part, MOST_PART_BYTES + 1).message


@pytest.mark.parametrize(
    "released",
    [
        '{"operation": "start", "node": "n", "request_id": "r", "task": "t", "repository": "p", '
        '"title": "i", "agent": "a", "model": "m", "base": "b"}',
        '{"operation": "send", "node": "n", "request_id": "r", "id": "i", "text": "t"}',
        '{"operation": "answer", "request_id": "r", "id": "i", "question": "q", "text": "t"}',
        '{"operation": "start", "request_id": "r", "task": "t"}',
        '{"operation": "start", "request_id": "r", "task": "t", "kind": "plan", "effort": "low", '
        '"issue": 1, "from": "f", "agents": ["a", "b:m"]}',
        '{"operation": "start", "request_id": "r", "pull": 2}',
        '{"operation": "send", "request_id": "r", "id": "i", "text": "t", "kind": "change", '
        '"base": "b", "agent": "a", "model": "m", "effort": "max"}',
        '{"operation": "stop", "request_id": "r", "id": "i"}',
        '{"operation": "publish", "request_id": "r", "id": "i"}',
        '{"operation": "archive", "request_id": "r", "id": "i"}',
        '{"operation": "attach", "request_id": "r", "id": "i", "name": "n", "data": "YQ==", '
        '"offset": 0, "size": 1}',
        '{"operation": "get", "id": "i", "view": "summary", "wait": 0.0}',
        '{"operation": "list", "repository": "p"}',
    ],
)
def test_a_call_keeps_the_params_that_earlier_releases_gave_it(released):
    """Stored routes and fingerprints are hashes of this text."""
    arguments = json.loads(released)
    defaults = {"start": {"kind": "change"}, "get": {"brief": False}, "list": {"wait": 0}}
    call = call_of(arguments["operation"], defaults.get(arguments["operation"], {}) | arguments)
    assert json.dumps(to_params(call)["arguments"]) == released


def test_a_task_keeps_its_words_and_loses_its_bom_and_crlf():
    arguments = {"operation": "start", "task": "\ufeff  Fix\r\nIT\n", "request_id": "R1"}
    assert parse_call(CLONE_TOOL, arguments) == Start(task="  Fix\nIT\n", request_id="R1")


def test_each_write_without_a_request_id_gets_one_of_its_own():
    first, second = (parse_call(CLONE_TOOL, {"operation": "stop", "id": ID}) for _ in range(2))
    assert first.request_id.startswith("auto-")
    assert first.request_id != second.request_id


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "advice"),
    [
        ("shadowclone", {}, "not_found", f"{SESSIONS_TOOL} and {CLONE_TOOL}"),
        (SESSIONS_TOOL, [], "invalid", "JSON object"),
        (SESSIONS_TOOL, {}, "invalid", "list, get"),
        (CLONE_TOOL, {"operation": "dance"}, "invalid", "start, send, answer, stop"),
        (SESSIONS_TOOL, {"operation": "stop", "id": ID}, "invalid", CLONE_TOOL),
        (CLONE_TOOL, {"operation": "start", "task": " "}, "invalid", "needs `task`"),
        (CLONE_TOOL, {"operation": "start", "task": ["a"]}, "invalid", "`task` must be a string"),
        (CLONE_TOOL, {"operation": "start", "task": "a", "base": "a\0"}, "invalid", "NUL"),
        (SESSIONS_TOOL, {"operation": "get", "id": ID, "view": "x"}, "invalid", "diff, file, log"),
        (SESSIONS_TOOL, {"operation": "get", "id": ID, "wait": "nan"}, "invalid", "0 to 50"),
    ],
)
def test_a_mistake_names_its_cause_and_the_choices(tool, arguments, code, advice):
    refusal = refusal_of(parse_call, tool, arguments)
    assert refusal.code == code
    assert advice in refusal.message


@pytest.mark.parametrize("character", ["x", "😀"])
@pytest.mark.parametrize(
    ("operation", "name", "limit"),
    [
        ("start", "task", 16_000),
        ("start", "title", 120),
        ("send", "text", 16_000),
        ("answer", "text", 16_000),
    ],
)
def test_a_text_may_be_as_long_as_its_limit_and_no_longer(operation, name, limit, character):
    def of_length(length):
        others = {"operation": operation, "id": ID, "question": "q123456", "task": "a"}
        return parse_call(CLONE_TOOL, {**others, name: character * length})

    with capped(cpu_seconds=1):
        assert getattr(of_length(limit), name) == character * limit
        refusals = [refusal_of(of_length, length) for length in (limit + 1, 256 * 1024)]
    for refusal in refusals:
        assert refusal.code == "limit"
        assert f"limit is {limit:,}" in refusal.message


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_argument_with_a_limit_may_reach_it_and_not_pass_it(operation):
    for each in ARGUMENTS[operation]:
        if hasattr(each.form, "limit") and not isinstance(each.form, Comments):
            longest = "x" * each.form.limit
            assert each.form.read(each.name, longest) == longest
            assert refusal_of(each.form.read, each.name, f"{longest}x").code == "limit"


@pytest.mark.parametrize(
    ("limit", "comments"),
    [
        (MOST_COMMENTS, lambda count: [COMMENT] * count),
        (1000, lambda length: [COMMENT | {"path": "a" * length}]),
        (16_000, lambda length: [COMMENT, COMMENT | {"text": "b" * (length - 1)}]),
    ],
    ids=["count", "path", "all texts"],
)
def test_comments_may_reach_each_limit_and_not_pass_it(limit, comments):
    def send(size):
        return call_of("send", {"id": ID, "comments": comments(size)})

    assert [each.text for each in send(limit).comments] == [c["text"] for c in comments(limit)]
    assert refusal_of(send, limit + 1).code == "limit"


def usable(form):
    match form:
        case Choice():
            return st.sampled_from(form.values)
        case Seconds():
            return st.floats(allow_nan=False)
        case Flag():
            return st.booleans()
        case Count():
            return st.integers(0, 40)
        case Entrants():
            return st.lists(any_text, min_size=2, max_size=4)
        case Comments():
            return st.lists(spoilt([COMMENT]).map(json.loads) | any_text.map("a:1-2:{}".format))
        case Base64():
            return st.binary(max_size=4).map(lambda data: base64.b64encode(data).decode())
    return any_text


@st.composite
def tools_and_arguments(draw):
    operation = draw(st.sampled_from(list(OPERATIONS)))
    forms = {each.name: usable(each.form) for each in ARGUMENTS[operation]}
    required = {each.name: forms.pop(each.name) for each in ARGUMENTS[operation] if each.required}
    arguments = draw(st.fixed_dictionaries(required, optional=forms))
    spoiled = draw(st.dictionaries(st.sampled_from([*required, *forms]), any_json, max_size=1))
    return OPERATIONS[operation].tool, {"operation": operation, **arguments, **spoiled}


@settings(max_examples=600)
@given(tools_and_arguments())
def test_any_arguments_are_refused_or_give_a_call_that_is_forwarded_unchanged(sent):
    try:
        call = parse_call(*sent)
    except Refusal:
        return
    params = json.loads(json.dumps(to_params(call), ensure_ascii=False, allow_nan=False).encode())
    assert parse_call(params["name"], params["arguments"]) == call


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool["name"])
def test_a_schema_is_flat_small_and_names_each_argument(tool):
    schema = tool["inputSchema"]
    kinds = [kind for kind in OPERATIONS.values() if kind.tool == tool["name"]]
    arguments = {field.name.rstrip("_") for kind in kinds for field in attrs.fields(kind)}

    assert set(schema) == {"type", "properties", "required"}
    assert set(schema["properties"]) == {"operation", *arguments}
    assert all(each["type"] != "object" for each in schema["properties"].values())


KNOWN = ["ann/App", "bob/app", "ann/site", "tools", "ann/tools"]


@pytest.mark.parametrize(
    ("wanted", "known", "chosen"),
    [
        ("ANN/app", KNOWN, "ann/App"),
        ("Site", KNOWN, "ann/site"),
        ("tools", KNOWN, "tools"),
        (None, ["ann/site"], "ann/site"),
    ],
)
def test_a_repository_goes_by_its_name_or_its_last_part(wanted, known, chosen):
    assert choose_repository(wanted, known) == chosen


@pytest.mark.parametrize(
    ("wanted", "code"), [("app", "invalid"), (None, "invalid"), ("/srv/site", "not_found")]
)
def test_an_unclear_repository_is_refused_with_the_choices(wanted, code):
    refusal = refusal_of(choose_repository, wanted, KNOWN)
    assert refusal.code == code
    assert "bob/app" in refusal.message
