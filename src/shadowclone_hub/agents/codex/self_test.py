"""The built-in model, in the Responses API."""

import json

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import SelfTestScript

_COPY = "/tmp/rehearsed"


def self_test(request: Json, rehearsal: SelfTestScript) -> bytes:
    steps = [_command(rehearsal.command)]
    if rehearsal.file:
        # No file tool returns text, but a patch can copy a file to where a command reads it.
        patch = f"*** Update File: {rehearsal.file}\n*** Move to: {_COPY}\n@@\n+"
        steps += [_patch(patch), _command(f"cat {_COPY}; rm -f {_COPY}")]
    done = sum(str(item.get("type")).endswith("_call_output") for item in request["input"])
    if done < len(steps):
        item = steps[done] | {"call_id": f"call_{done}"}
    else:
        words = [{"type": "output_text", "text": "Rehearsed."}]
        item = {"type": "message", "role": "assistant", "content": words}
    events: list[Json] = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"response_{done}"}},
    ]
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def _command(command: str) -> Json:
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000})
    return {"type": "function_call", "name": "exec_command", "arguments": arguments}


def _patch(body: str) -> Json:
    patch = f"*** Begin Patch\n{body}\n*** End Patch\n"
    return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
