"""The built-in model, in the Responses API."""

import json

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import SelfTestScript
from shadowclone_hub.agents.shapes import objects_at
from shadowclone_hub.agents.stand_in import LAST_WORDS, event_stream

_COPY = "/tmp/self-test-copy"


def answer_from_script(request: Json, script: SelfTestScript) -> bytes:
    """Answer a request with the first step of the script that it does not hold yet, or end."""
    steps = [_command(script.command)]
    if script.file:
        # No file tool returns text, but a patch can copy a file to where a command reads it.
        patch = f"*** Update File: {script.file}\n*** Move to: {_COPY}\n@@\n+"
        steps += [_patch(patch), _command(f"cat {_COPY}; rm -f {_COPY}")]
    history = objects_at(request, "input")
    done = sum(str(item.get("type")).endswith("_call_output") for item in history)
    if done < len(steps):
        item = steps[done] | {"call_id": f"call_{done}"}
    else:
        words = [{"type": "output_text", "text": LAST_WORDS}]
        item = {"type": "message", "role": "assistant", "content": words}
    events: list[Json] = [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"response_{done}"}},
    ]
    return event_stream(events)


def _command(command: str) -> Json:
    arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000})
    return {"type": "function_call", "name": "exec_command", "arguments": arguments}


def _patch(body: str) -> Json:
    patch = f"*** Begin Patch\n{body}\n*** End Patch\n"
    return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
