"""Claude Code's stream-json protocol."""

from collections.abc import Hashable, Sequence

import attrs

from shadowclone_hub.agents import strays
from shadowclone_hub.agents.claude.errors import ClaudeErrors, retry_cause
from shadowclone_hub.agents.claude.requests import PLAN_TOOL, QUESTION_TOOL, ClaudeRequests
from shadowclone_hub.agents.claude.usage import quota_in, usage_in
from shadowclone_hub.agents.driver import (
    AgentMessage,
    Did,
    Dropped,
    Emit,
    Ended,
    Events,
    Heard,
    Image,
    Json,
    Opened,
    Outcome,
    Reply,
    Retrying,
    Said,
    Saw,
    UnreadableMessage,
)
from shadowclone_hub.agents.messages import as_words, images_in, joined, or_unreadable, progress_of
from shadowclone_hub.agents.shapes import id_at, object_at, objects_at, shown, text_at

_END_OF_MESSAGE = "(End of the message.)"


@attrs.define(kw_only=True)
class ClaudeDriver:
    """The `Driver` of Claude Code, whose conversation is chosen on its command line."""

    opened: Opened
    heard_before: Sequence[str] = ()
    requests: ClaudeRequests = attrs.Factory(ClaudeRequests)
    key_expires: bool = False  # a new launch gets a new key
    login_renews: bool = False  # it began with a refresh token
    listening: bool = attrs.field(default=True, init=False)
    _errors: ClaudeErrors = attrs.field(init=False)
    # The ids of messages that went as one, under the last one's.
    _joined: dict[str, list[str]] = attrs.field(factory=dict, init=False)
    _started: list[Heard] = attrs.field(factory=list, init=False)

    def __attrs_post_init__(self) -> None:
        self._errors = ClaudeErrors(self.key_expires, self.login_renews)

    def open(self) -> Events:
        """Register our hook. The conversation is open as soon as the process runs."""
        if self.requests.hook:
            # `disableAllHooks` spares those that its client answers.
            hooks = {strays.EVENT: [{"matcher": strays.TOOLS, "hookCallbackIds": ["ours"]}]}
            request = {"subtype": "initialize", "hooks": hooks}
            yield Emit({"type": "control_request", "request_id": "hooks", "request": request})
        yield from map(Heard, self.heard_before)
        yield self.opened

    def receive(self, message: Json) -> Events:
        """Turn one of Claude Code's messages into events."""
        match message:
            case {"type": "command_lifecycle", "state": "started", "command_uuid": _}:
                id = text_at(message, "command_uuid")
                self._started += map(Heard, self._joined.pop(id, [id]))
            case {"type": "assistant", "message": {"content": _}}:
                yield from self._assistant(message)
            case {"type": "user", "message": {"content": list()}}:
                for block in objects_at(message, "message", "content"):
                    if block.get("type") == "tool_result":
                        yield Saw(_output(block))
            case {"type": "system", "subtype": "init", "mcp_servers": list()}:
                yield from _failed_servers(objects_at(message, "mcp_servers"))
            case {"type": "system", "subtype": "api_retry"}:
                yield Retrying(retry_cause(message))
            case {"type": "control_request"}:
                yield from or_unreadable("request", self.requests.receive(message))
            case {"type": "control_cancel_request"}:
                yield from self.requests.withdraw(id_at(message, "request_id"))
            case {"type": "rate_limit_event"}:
                limit = object_at(message, "rate_limit_info")
                self._errors.note_limit(limit)
                yield from quota_in(limit)
            case {"type": "result"}:
                yield from self._confirm()
                yield from usage_in(message)
                yield from or_unreadable("result", self._result(message))

    def tell(self, messages: Sequence[AgentMessage]) -> Events:
        """Send the messages as one, under the last one's id."""
        words = as_words(joined(messages))
        blocks = [*map(_image, images_in(messages)), {"type": "text", "text": words}]
        # Claude Code attaches, unasked, each @file that the last block names. An issue, a check's
        # output or a recap could name any.
        if "@" in words:
            blocks.append({"type": "text", "text": _END_OF_MESSAGE})
        id = messages[-1].id
        self._joined[id] = [message.id for message in messages]
        said = {"role": "user", "content": blocks if len(blocks) > 1 else words}
        yield Emit({"type": "user", "message": said, "uuid": id})

    def reply(self, key: Hashable, reply: Reply) -> Events:
        """Answer a question or a permission."""
        return self.requests.reply(key, reply)

    def interrupt(self) -> Events:
        """Stop the turn, and drop the messages that wait behind it."""
        request = {"subtype": "interrupt", "cancel_queued": True}
        yield Emit({"type": "control_request", "request_id": "stop", "request": request})

    def _assistant(self, message: Json) -> Events:
        """Report a message of the model's. Only the main agent's own words are for the owner."""
        error = message.get("error")
        self._errors.note_answer(error)
        to_owner = not (error or message.get("parent_tool_use_id"))
        # Read first, so that a message of the wrong shape does not use up the `Heard`s.
        spoken = list(_spoken(objects_at(message, "message", "content"), to_owner=to_owner))
        yield from self._confirm()
        yield from spoken

    def _confirm(self) -> Events:
        """Report the started messages as heard.

        Only once the model has answered is one sure to be in the transcript.
        """
        started = self._started
        self._started = []
        yield from started

    def _result(self, result: Json) -> Events:
        """End the turn as its result says. One that we interrupted for a plan is no failure."""
        planned = self.requests.planned
        self.requests.planned = False
        is_error = result.get("is_error")
        if result.get("stop_reason") == "refusal":
            yield Ended(Outcome.FAILED, "The model refused the task.")
        elif not isinstance(is_error, bool):
            raise UnreadableMessage("true or false", ["is_error"])
        elif planned or not is_error:
            yield Ended(Outcome.DONE)
        else:
            yield self._errors.ending_of(result)


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
    return {"type": "image", "source": source}


def _failed_servers(servers: list[Json]) -> Events:
    for server in servers:
        if server.get("status") in ("failed", "needs-auth"):
            why = f"Claude Code says {server['status']}"
            yield Dropped(f"The MCP server {text_at(server, 'name')} did not start ({why}).")


def _spoken(blocks: list[Json], *, to_owner: bool) -> Events:
    """Report the words and the uses of tools in a message of the model's."""
    for block in blocks:
        match block:
            case {"type": "text", "text": _}:
                text = text_at(block, "text")
                yield Said(text) if to_owner else Saw(text)
            case {"type": "tool_use", "name": "Bash", "input": {"command": command}}:
                yield Did(f"$ {command}")
            case {"type": "tool_use", "name": "TodoWrite", "input": {"todos": list()}} if to_owner:
                yield progress_of(objects_at(block, "input", "todos"), "content")
            case {"type": "tool_use", "name": name, "input": _}:
                if name not in (QUESTION_TOOL, PLAN_TOOL):
                    given = object_at(block, "input")
                    yield Did(f"{name} {given.get('file_path') or shown(given)}")


def _output(result: Json) -> str:
    """Read the text of a tool's result, which is a string or a list of blocks."""
    if isinstance(result.get("content"), str):
        return text_at(result, "content")
    blocks = objects_at(result, "content", optional=True)
    return "\n".join(text_at(block, "text", optional=True) for block in blocks)
