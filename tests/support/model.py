"""A scripted model on loopback, for the four APIs that the real agents call.

`model.script(*steps)` returns a tag. A conversation takes its steps from the last tag in it, one
for each request, and says "Finished." when they run out. A step may be a function from the
request to a step.
"""

import contextlib
import json
import re
import secrets
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import attrs

TOKENS_IN = 70
TOKENS_OUT = 11


@attrs.frozen
class Say:
    text: str


@attrs.frozen
class Use:
    tool: str
    arguments: dict


@attrs.frozen
class Run:
    """A shell command, through whichever tool the agent offers for that."""

    command: str
    more: dict = attrs.Factory(dict)


@attrs.frozen
class Fail:
    """An HTTP error, given to every request from here on, or with `once` to the next."""

    status: int
    body: dict
    headers: dict = attrs.Factory(dict)
    once: bool = False


@attrs.frozen
class Events:
    """An answer spelled out, as (event, fields) pairs."""

    events: list


@attrs.frozen
class With:
    """A step whose answer has more headers."""

    step: object
    headers: dict


def _anthropic(step, id):
    if isinstance(step, Run):
        step = Use("Bash", {"command": step.command, **step.more})
    if isinstance(step, Use):
        opening = {"type": "tool_use", "id": f"toolu_{id}", "name": step.tool, "input": {}}
        rest = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        opening = {"type": "text", "text": ""}
        rest = {"type": "text_delta", "text": step.text}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted"}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    stop = {"stop_reason": "tool_use" if isinstance(step, Use) else "end_turn"}
    return [
        ("message_start", {"message": {**message, "content": [], "usage": usage}}),
        ("content_block_start", {"index": 0, "content_block": opening}),
        ("content_block_delta", {"index": 0, "delta": rest}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": stop, "usage": usage}),
        ("message_stop", {}),
    ]


def _responses(step, id):
    if isinstance(step, Run):
        step = Use("exec_command", {"cmd": step.command, "yield_time_ms": 30000, **step.more})
    if isinstance(step, Use):
        item = {"type": "function_call", "call_id": f"call_{id}", **_function(step)}
    else:
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    usage["total_tokens"] = TOKENS_IN + TOKENS_OUT
    return [
        ("response.created", {"response": {"id": id}}),
        ("response.output_item.done", {"item": item}),
        ("response.completed", {"response": {"id": id, "usage": usage}}),
    ]


def _chat(step, id):
    if isinstance(step, Run):
        step = Use("bash", {"command": step.command, "description": "A command", **step.more})
    if isinstance(step, Use):
        call = {"index": 0, "id": f"call_{id}", "type": "function", "function": _function(step)}
        delta = {"tool_calls": [call]}
        finish = "tool_calls"
    else:
        delta = {"content": step.text}
        finish = "stop"
    choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT}
    return [(None, {"id": id, "choices": [choice], "usage": usage})]


def _gemini(step, id):
    if isinstance(step, Run):
        step = Use("run_shell_command", {"command": step.command, **step.more})
    if isinstance(step, Use):
        part = {"functionCall": {"name": step.tool, "args": step.arguments}}
    else:
        part = {"text": step.text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
    return [(None, {"responseId": id, "candidates": [candidate], "usageMetadata": usage})]


def _function(step):
    return {"name": step.tool, "arguments": json.dumps(step.arguments)}


def _event_stream(events):
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
        if kind
        else f"data: {json.dumps(fields)}\n\n"
        for kind, fields in events
    )


_APIS = {"/v1/messages": _anthropic, "/v1/responses": _responses, "/v1/chat/completions": _chat}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        api = _APIS.get(path)
        if found := re.fullmatch(r"/v1beta/models/(.+):streamGenerateContent", path):
            api = _gemini
            request["model"] = found[1]
        if api is None:
            return self._reply(404, "{}")
        # Side requests, such as for a title, offer no tools.
        is_turn = request.get("tools") or api is _responses
        step = self.server.next_step(request, self.headers) if is_turn else Say("A title")
        if isinstance(step, Fail):
            return self._reply(step.status, json.dumps(step.body), step.headers)
        step, headers = (step.step, step.headers) if isinstance(step, With) else (step, {})
        events = step.events if isinstance(step, Events) else api(step, secrets.token_hex(8))
        headers = {"Content-Type": "text/event-stream", **headers}
        end = "data: [DONE]\n\n" if api is _chat else ""
        return self._reply(200, _event_stream(events) + end, headers)

    def _reply(self, status, body, headers=()):
        with contextlib.suppress(ConnectionError):  # the agent was stopped
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(body.encode())))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.headers = []
        self._scripts = {}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def script(self, *steps):
        tag = f"script-{secrets.token_hex(4)}"
        self._scripts[tag] = deque(steps)
        return tag

    def next_step(self, request, headers):
        self.requests.append(request)
        self.headers.append({name.lower(): value for name, value in headers.items()})
        tags = [tag for tag in re.findall(r"script-\w{8}", self.heard) if tag in self._scripts]
        steps = self._scripts[tags[-1]] if tags else None
        if not steps:
            return Say("Finished.")
        step = steps[0] if isinstance(steps[0], Fail) and not steps[0].once else steps.popleft()
        return step(request) if callable(step) else step

    @property
    def heard(self):
        """The conversation of the latest request, as JSON text."""
        latest = self.requests[-1]
        conversation = latest.get("messages") or latest.get("contents") or latest["input"]
        return json.dumps(conversation, ensure_ascii=False)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
