"""The built-in model, in the shape of Anthropic's Messages API."""

import json
import shlex

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import SelfTestScript
from shadowclone_hub.agents.stand_in import LAST_WORDS, event_stream

_TOOL_ID = "toolu_self_test_"


def answer_from_script(request: Json, script: SelfTestScript) -> bytes:
    """Answer a request with the first call of the script that it does not hold yet, or end."""
    # In `sh -c`, since it is the sandbox that must stop it, and not a rule about its words.
    calls = [("Bash", {"command": shlex.join(["sh", "-c", script.command])})]
    if script.file:
        calls.append(("Read", {"file_path": str(script.file)}))
    history = json.dumps(request.get("messages"))
    made = sum(f"{_TOOL_ID}{number}" in history for number in range(len(calls)))
    block: Json
    # A side request, such as for a title, offers no tools.
    if request.get("tools") and made < len(calls):
        name, given = calls[made]
        block = {"type": "tool_use", "id": f"{_TOOL_ID}{made}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        stop = "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": LAST_WORDS}
        stop = "end_turn"
    usage = {"input_tokens": 0, "output_tokens": 0}
    message: Json = {"id": f"msg_{made}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": request.get("model"), "usage": usage}
    events: list[Json] = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return event_stream(events)
