import json

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.tools.arguments import OPERATIONS, parse_call, to_params
from shadowclone_hub.tools.calls import CLONE_TOOL, SESSIONS_TOOL, Get, ListClones, Start, View
from shadowclone_hub.tools.names import choose_repository
from shadowclone_hub.tools.refusal import Refusal
from shadowclone_hub.tools.schemas import TOOLS
from tests.support.caps import capped
from tests.support.texts import any_json, any_text

ID = "abcd1234"


def get(**arguments):
    return parse_call(SESSIONS_TOOL, {"operation": "get", "id": ID, **arguments})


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


def test_arguments_of_other_operations_are_ignored():
    assert parse_call(SESSIONS_TOOL, {"operation": "list", "id": [], "why": 1}) == ListClones()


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
        (CLONE_TOOL, {"operation": "merge"}, "invalid", "start, send, answer, stop, publish"),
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
    assert (refusal.code, advice in refusal.message) == (code, True)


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
        assert (refusal.code, f"limit is {limit:,}" in refusal.message) == ("limit", True)


@st.composite
def tools_and_arguments(draw):
    operation, kind = draw(st.sampled_from(list(OPERATIONS.items())))
    usable = {"view": st.sampled_from(View), "wait": st.floats(allow_nan=False)}
    arguments = {f.name: draw(usable.get(f.name, any_text)) for f in attrs.fields(kind)}
    spoiled = draw(st.dictionaries(st.sampled_from([*arguments]), any_json, max_size=1))
    return kind.tool, {"operation": operation, **arguments, **spoiled}


@settings(max_examples=300)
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
    assert len(json.dumps(tool)) < 16_000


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
    assert (refusal.code, "bob/app" in refusal.message) == (code, True)
