"""Results to and from their JSON form, the `structuredContent` of a tool's result."""

import re
from typing import Any

import attrs

from shadowclone_hub.base.clock import format_time
from shadowclone_hub.base.data import converter, parsing, structure
from shadowclone_hub.base.text import one_line
from shadowclone_hub.model.calls import Call, Get, ListClones, Preview, Sessions
from shadowclone_hub.model.changes import ChangeLists
from shadowclone_hub.model.fitting import fitted, fitted_race, fitted_sessions
from shadowclone_hub.model.notices import notice
from shadowclone_hub.model.quoting import notice_of_data
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.model.results import (
    Detail,
    Listing,
    Result,
    Scheduled,
    SessionDetail,
    SessionList,
    Written,
)
from shadowclone_hub.model.schedules import is_about_schedule
from shadowclone_hub.model.sessions import is_session_id
from shadowclone_hub.model.sizes import CUT, size_of

BRIEF_SIZE = 1500
_BRIEF_COMMAND_SIZE = 200


def to_structured(result: Result | Refusal) -> dict[str, Any]:
    """Return the JSON form of a result or a refusal.

    A picture's data is not in it, since some clients give all of this to their model.
    """
    match result:
        case Refusal():
            error = {
                "code": str(result.code),
                "message": result.message,
                "request_id": result.request_id,
                "confirm": result.confirm,
            }
            if result.risk:
                error["risk"] = result.risk
            if sentence := notice_of_data(result.message):
                return {"notice": sentence, "error": error}
            return {"error": error}
        case Listing():
            fields = {
                "clones": [clone.data for clone in result.clones],
                "nodes": [node.data for node in result.nodes],
                "more_nodes": result.more_nodes,
                "schedules": list(map(converter.unstructure, result.schedules)),
                "more_schedules": result.more_schedules,
                "cursor": result.cursor,
                "totals": converter.unstructure(result.totals),
            }
            if result.since:
                fields |= {"since": format_time(result.since), "archived": result.archived}
        case SessionDetail():
            fields = {
                "session": converter.unstructure(result.session),
                "messages": list(map(converter.unstructure, result.messages)),
            }
        case Detail():
            fields = _detail_fields(fitted(result))
        case Written():
            fields = {
                "clone": result.clone.data,
                "repeated": result.repeated,
                "clones": [clone.data for clone in fitted_race(result)],
            }
            if result.base:
                fields["base"] = converter.unstructure(result.base)
            if result.url:
                fields["url"] = result.url
                fields["expires_at"] = converter.unstructure(result.expires_at)
        case Scheduled():
            schedule = converter.unstructure(result.schedule)
            fields = {"schedule": schedule, "repeated": result.repeated}
        case SessionList():
            fields = {"sessions": list(map(converter.unstructure, fitted_sessions(result)))}
    if result.warning:
        fields["remark"] = result.warning
    return {"notice": notice(result), **fields}


@parsing()
def from_structured(call: Call, data: Any, content: Any = ()) -> Result | Refusal:
    """Read another machine's answer to `call`. Raises `Malformed` if it is none."""
    if error := data.get("error"):
        message = " ".join(structure(error["message"], str).split())
        request_id = getattr(call, "request_id", None)
        risk = structure(error.get("risk") or "", str) or None
        return Refusal(one_line(error["code"], 32), message, request_id, _token(error), risk=risk)
    data = {**data, "warning": None}
    if is_about_schedule(call):
        return structure(data, Scheduled)
    match call:
        case ListClones():
            return structure(data, Listing)
        case Get() if is_session_id(call.id):
            return structure(data, SessionDetail)
        case Get():
            details = _present({**data["clone"], "from_": data["clone"].get("from")})
            pictures = [part["data"] for part in content if part["type"] == "image"]
            image = {**data["image"], "base64": pictures[0]} if pictures else None
            lists = data if data.get("files") is not None else None
            more = {"details": details, "image": image, "lists": lists, "brief": call.brief}
            return structure(data | more, Detail)
        case Sessions():
            return structure({"sessions": data["sessions"]}, SessionList)
        case Preview():
            return structure(data, Written)
        case _:
            return structure(data | {"url": None}, Written)


def to_tool_result(outcome: Result | Refusal) -> dict[str, Any]:
    """Return a `tools/call` result without its text, as it crosses a link.

    A picture is its content.
    """
    result: dict[str, Any] = {
        "isError": isinstance(outcome, Refusal),
        "structuredContent": to_structured(outcome),
    }
    if isinstance(outcome, Detail) and outcome.image:
        image = outcome.image
        result["content"] = [{"type": "image", "data": image.base64, "mimeType": image.media_type}]
    return result


@parsing()
def from_tool_result(call: Call, result: Any) -> Result | Refusal:
    """Read a whole `tools/call` result. Raises `Malformed` if it is none."""
    return from_structured(call, result["structuredContent"], result.get("content") or ())


def briefly(detail: Detail) -> Detail:
    """Leave the long fields out of a `get`, as `brief` asks.

    Beside a page of text, the progress, the activity and the workspace give way too if the rest
    would be over `BRIEF_SIZE`. An open question always stays whole.
    """
    check = detail.details.check and attrs.evolve(detail.details.check, output="")
    run = detail.details.run
    run = run and attrs.evolve(run, output="").within(_BRIEF_COMMAND_SIZE)
    details = attrs.evolve(
        detail.details, task=None, report=None, messages=(), check=check, run=run
    )
    detail = attrs.evolve(detail, details=details, brief=True)
    if detail.text is None:
        return detail
    omissions: tuple[dict[str, Any], ...] = (
        {"progress": ()},
        {"activity": None},
        {"workspace": None},
    )
    for omission in omissions:
        without_page = attrs.evolve(detail, text="", lists=None, turns=None, entries=None)
        if size_of(to_structured(without_page)) >= BRIEF_SIZE:
            detail = attrs.evolve(detail, details=attrs.evolve(detail.details, **omission))
    return detail


def _token(error: dict[str, Any]) -> str | None:
    """Read an error's `confirm`. It is shown outside quoted data, so it cannot be a sentence."""
    token = error.get("confirm")
    if token is not None and not re.fullmatch(r"[0-9a-f]{1,64}", token):
        raise ValueError("a token that confirms must be hexadecimal")
    return token


def _detail_fields(detail: Detail) -> dict[str, Any]:
    details = converter.unstructure(detail.details)
    details["from"] = details.pop("from_")
    _mark_cut_report(details)
    clone = dict(detail.clone.data)
    if detail.brief:
        del details["task"], details["messages"], details["report"], details["report_cut"]
        if details["check"]:
            del details["check"]["output"]
        if details["run"]:
            del details["run"]["output"]
        if detail.text is not None:
            del clone["commit"]
    image = detail.image and attrs.asdict(detail.image, filter=attrs.filters.exclude("base64"))
    no_lists = dict.fromkeys(attrs.fields_dict(ChangeLists))
    entries = detail.entries
    turns = detail.turns and [_mark_cut_report(converter.unstructure(t)) for t in detail.turns]
    return {
        "clone": clone | details,
        "text": detail.text,
        "cursor": detail.cursor,
        "resume": detail.resume,
        "image": image,
        "turns": None if turns is None else list(turns),
        **(converter.unstructure(detail.lists) if detail.lists else no_lists),
        **({} if entries is None else {"entries": [*map(converter.unstructure, entries)]}),
    }


def _mark_cut_report(fields: dict[str, Any]) -> dict[str, Any]:
    """Say as data what a report's ending says in words."""
    fields["report_cut"] = (fields["report"] or "").endswith(CUT)
    return fields


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out the fields that are null."""
    return {name: value for name, value in fields.items() if value is not None}
