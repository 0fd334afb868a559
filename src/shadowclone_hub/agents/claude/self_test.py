"""The built-in model, in the shape of Anthropic's Messages API."""

import json
import shlex

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.kind import SelfTestScript

_TOOL_ID = "toolu_rehearsal_"


def self_test(request: Json, rehearsal: SelfTestScript) -> bytes:
    # As a script would, since it is the sandbox that must stop it, and not a rule about its words.
    calls = [("Bash", {"command": shlex.join(["sh", "-c", rehearsal.command])})]
    if rehearsal.file:
        calls.append(("Read", {"file_path": str(rehearsal.file)}))
    history = json.dumps(request.get("messages"))
    made = sum(f"{_TOOL_ID}{number}" in history for number in range(len(calls)))
    block: Json
    # A side request, such as for a title, offers no tools.
    if request.get("tools") and made < len(calls):
        name, given = calls[made]
        block = {"type": "tool_use", "id": f"{_TOOL_ID}{made}", "name": name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(given)}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, stop = {"type": "text_delta", "text": "The rehearsal is over."}, "end_turn"
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": f"msg_{made}", "type": "message", "role": "assistant", "content": []}
    events: dict[str, Json] = {
        "message_start": {"message": message | {"model": request.get("model"), "usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
        "message_stop": {},
    }
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"
        for kind, fields in events.items()
    ).encode()
