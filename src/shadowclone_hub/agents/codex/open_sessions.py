"""What the owner's open Codex sessions are doing. Codex keeps the rollout of each one open.

A rollout does not record that an approval is asked for, so that is worked out: a command wants to
leave the sandbox, has no result yet, and does not run.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import psutil

from shadowclone_hub.agents.driver import Json
from shadowclone_hub.agents.shapes import table
from shadowclone_hub.base.clock import parse_time
from shadowclone_hub.model.sessions import SessionState

# A process's start is known only to the second.
_SLACK_SECONDS = 1


def writers() -> dict[str, psutil.Process]:
    """Return the Codex process that has each file open, by the file's name."""
    found: dict[str, psutil.Process] = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if "codex" in process.name().lower():
                found |= {Path(file.path).name: process for file in process.open_files()}
    return found


def state_of(thread: str, last_records: Iterable[Json], writer: psutil.Process) -> SessionState:
    """Work out an open thread's state from the end of its rollout."""
    is_in_a_turn = False
    asks_the_owner = True
    unanswered: dict[str, Json] = {}
    for record in last_records:
        payload = table(record, "payload")
        call = str(payload.get("call_id"))
        match record.get("type"), payload.get("type"):
            case "event_msg", "task_complete" | "turn_aborted":
                is_in_a_turn = False
                unanswered.clear()
            case "event_msg", "task_started":
                is_in_a_turn = True
            case "turn_context", _:
                is_own_choice = payload.get("approvals_reviewer", "user") == "user"
                asks_the_owner = is_own_choice and payload.get("approval_policy") != "never"
            case "response_item", "function_call" | "custom_tool_call":
                is_in_a_turn = True  # a long turn's start is not among these records
                unanswered[call] = record
            case "response_item", "function_call_output" | "custom_tool_call_output":
                unanswered.pop(call, None)
    for record in unanswered.values():
        payload = table(record, "payload")
        wants_out = "require_escalated" in str(payload.get("arguments") or payload.get("input"))
        is_held = wants_out and asks_the_owner and not _runs_since(record, thread, writer)
        if is_held or payload.get("name") in ("request_user_input", "request_permissions"):
            return SessionState.WAITING
    return SessionState.WORKING if is_in_a_turn else SessionState.IDLE


def _runs_since(call: Json, thread: str, writer: psutil.Process) -> bool:
    """Tell whether a command of this thread's runs that began after the call."""
    with contextlib.suppress(ValueError, psutil.Error):
        called_at = parse_time(str(call.get("timestamp"))).timestamp()
        for child in writer.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                is_later = child.create_time() >= called_at - _SLACK_SECONDS
                if is_later and child.environ().get("CODEX_THREAD_ID") == thread:
                    return True
    return False
