"""A small ACP agent with no model, for tests of what surrounds an agent.

It obeys each line of a prompt: `run: COMMAND`, `ask: COMMAND` (asks first), `say: WORDS`,
`raw: PYTHON_BYTES` (written to stdout as they are), `fail: MESSAGE` and `exit: STATUS`.
"""

import json
import os
import subprocess
import sys

FORGETFUL = "--forgetful" in sys.argv
# Lines that it obeys before each prompt's own.
HABITS = [word.removeprefix("--always=") for word in sys.argv if word.startswith("--always=")]
# A URL that must answer before it obeys a prompt, as a model would.
MODELS = [word.removeprefix("--model=") for word in sys.argv if word.startswith("--model=")]
MUTE = "--mute" in sys.argv  # it never answers a prompt
HISTORY = os.path.expanduser(f"~/.puppet-{os.path.basename(os.getcwd())}")  # noqa: PTH109, PTH111, PTH119


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})


def words(text):
    return {"type": "text", "text": text}


def is_allowed(command):
    options = [{"kind": kind, "optionId": kind} for kind in ("allow_once", "reject_once")]
    params = {"toolCall": {"toolCallId": "1", "title": command}, "options": options}
    send(id=0, method="session/request_permission", params=params)
    reply = json.loads(sys.stdin.readline() or sys.exit())
    return reply.get("result", {}).get("outcome", {}).get("optionId") == "allow_once"


def obey(prompt):
    for verb, _, rest in (line.partition(": ") for line in HABITS + prompt.split("\n")):
        if verb == "run" or (verb == "ask" and is_allowed(rest)):
            update("tool_call", toolCallId="1", status="in_progress", rawInput={"command": rest})
            output = subprocess.getoutput(f"exec </dev/null; {rest}", errors="replace")
            content = [{"type": "content", "content": words(output)}]
            update("tool_call_update", toolCallId="1", status="completed", content=content)
        elif verb == "say":
            update("agent_message_chunk", content=words(rest))
        elif verb == "raw":
            sys.stdout.buffer.write(eval(rest) + b"\n")
        elif verb == "fail":
            return {"error": {"code": -32603, "message": rest}}
        elif verb == "exit":
            sys.exit(int(rest))
    return {"result": {"stopReason": "end_turn"}}


def answer(method, params, history):
    if method == "initialize":
        return {"result": {"agentCapabilities": {"loadSession": not FORGETFUL}}}
    if method == "session/load":
        history.seek(0)
        for line in history:
            update("user_message_chunk", content=words(json.loads(line)))
            update("agent_message_chunk", content=words("Earlier."))
    if method == "session/prompt":
        if MUTE:
            sys.stdin.read()
            sys.exit()
        if any(subprocess.call(["curl", "-sfm1", "-o/dev/null", url]) for url in MODELS):
            return {"error": {"code": -32603, "message": "fetch failed"}}
        print(json.dumps(params["prompt"][0]["text"]), file=history, flush=True)
        return obey(params["prompt"][0]["text"])
    return {"result": {"sessionId": "only"}}


with open(HISTORY, "a+") as history:  # noqa: PTH123
    while line := sys.stdin.readline():
        request = json.loads(line)
        if "id" in request and "method" in request:
            send(id=request["id"], **answer(request["method"], request["params"], history))
