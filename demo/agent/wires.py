"""The two protocols in which the agent talks to the hub. Only Claude Code's has questions."""

import json
import os
import sys
import uuid
from pathlib import Path

USAGE = {"inputTokens": 18_400, "outputTokens": 950}  # made up, like the rest


def send(**message):
    print(json.dumps(message), flush=True)


def receive():
    line = sys.stdin.readline()
    return json.loads(line) if line else sys.exit()


class AcpWire:
    def serve(self, play):
        """Answer each prompt with what `play(wire, prompt, briefing)` returns."""
        while True:
            request = receive()
            if "id" not in request:
                continue
            result = {
                "sessionId": "only",
                "agentCapabilities": {
                    "sessionCapabilities": {"resume": {}},
                    "promptCapabilities": {"image": True},
                },
            }
            if request.get("method") == "session/prompt":
                blocks = request["params"]["prompt"]
                self.say(play(self, blocks[0]["text"], blocks[-1].get("text", "")))
                result = {"stopReason": "end_turn", "usage": USAGE}
            send(jsonrpc="2.0", id=request["id"], result=result)

    def say(self, words):
        self._update("agent_message_chunk", content={"type": "text", "text": words})

    def show_steps(self, steps):
        self._update("plan", entries=steps)

    def show_command(self, command, output):
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        call = {"toolCallId": str(uuid.uuid4()), "rawInput": {"command": command}}
        self._update("tool_call", **call, status="completed", content=content)

    def may_run(self, command):
        options = [{"kind": kind, "optionId": kind} for kind in ("allow_once", "reject_once")]
        params = {"toolCall": {"toolCallId": "1", "title": command}, "options": options}
        send(jsonrpc="2.0", id=0, method="session/request_permission", params=params)
        outcome = receive().get("result", {}).get("outcome", {})
        return outcome.get("optionId") == "allow_once"

    def ask(self, question, options):
        """Return None, since an ACP agent can ask only by ending its turn."""

    def _update(self, kind, **fields):
        update = {"sessionUpdate": kind, **fields}
        send(jsonrpc="2.0", method="session/update", params={"update": update})


class ClaudeWire:
    def serve(self, play):
        briefing = _flag("--append-system-prompt")
        while True:
            message = receive()
            if message["type"] != "user":
                continue
            self._note(message)
            send(type="command_lifecycle", state="started", command_uuid=message["uuid"])
            content = message["message"]["content"]
            if isinstance(content, list):
                content = next(block["text"] for block in content if block["type"] == "text")
            self.say(play(self, content, briefing))
            send(type="result", is_error=False, modelUsage={"demo": USAGE}, total_cost_usd=0.07)

    def say(self, words):
        send(type="assistant", message={"content": [{"type": "text", "text": words}]})

    def show_steps(self, steps):
        self._use("TodoWrite", todos=steps)

    def show_command(self, command, output):
        self._use("Bash", command=command)
        send(type="user", message={"content": [{"type": "tool_result", "content": output}]})

    def may_run(self, command):
        return self._request("Bash", command=command).get("behavior") == "allow"

    def ask(self, question, options):
        asked = {"question": question, "options": [{"label": each} for each in options]}
        decision = self._request("AskUserQuestion", questions=[asked])
        return decision.get("updatedInput", {}).get("answers", {}).get(question)

    def _use(self, tool, **given):
        send(
            type="assistant",
            message={"content": [{"type": "tool_use", "name": tool, "input": given}]},
        )

    def _request(self, tool, **given):
        request = {"subtype": "can_use_tool", "tool_name": tool, "input": given}
        send(type="control_request", request_id=str(uuid.uuid4()), request=request)
        while True:
            message = receive()
            if message.get("request", {}).get("subtype") == "interrupt":
                sys.exit()
            if message["type"] == "control_response":
                return message["response"]["response"]
            if message["type"] == "user":  # it came during the turn, which takes it in
                self._note(message)
                send(type="command_lifecycle", state="started", command_uuid=message["uuid"])

    def _note(self, message):
        """Keep a transcript, without which the hub takes the conversation for lost."""
        name = _flag("--session-id") or _flag("--resume")
        path = Path(os.environ["CLAUDE_CONFIG_DIR"], "projects", "demo", f"{name}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as transcript:
            print(json.dumps(message), file=transcript)


def _flag(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else ""
