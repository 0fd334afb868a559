"""Makes the calls of the `clone` commands, as many as it takes to wait or to read to the end."""

import math
import time

import attrs
import click
import trio
from rich.status import Status

from shadowclone_hub.cli.output import console, print_json
from shadowclone_hub.cli.work import clone_output
from shadowclone_hub.node import LOCAL_CALLER
from shadowclone_hub.tools.arguments import OPERATIONS, parse_call
from shadowclone_hub.tools.node import Node
from shadowclone_hub.tools.refusal import Refusal
from shadowclone_hub.tools.results import BUSY, UNFINISHED, Detail, Result
from shadowclone_hub.tools.structured import to_structured

# Short, so that the line of progress keeps up.
_WAIT_SECONDS = 2
_FOLLOW_SECONDS = 0.5


@attrs.frozen
class Caller:
    node: Node
    as_json: bool

    def show(self, operation: str, **arguments: object) -> None:
        with _progress(f"Waiting for {operation}"):
            result = self._call(operation, **arguments)
        self._print(result)

    def show_after(self, wait: str | None, **arguments: object) -> None:
        deadline = time.monotonic() + _seconds(wait)
        with _progress("Waiting") as status:
            while True:
                left = max(deadline - time.monotonic(), 0)
                detail = self._get(wait=min(left, _WAIT_SECONDS), **arguments)
                if detail.clone.state not in BUSY or left <= _WAIT_SECONDS:
                    break
                status.update(clone_output.progress(detail))
        self._print(detail)

    def page_through(self, view: str, *, follow: bool, **arguments: object) -> None:
        """With --json and no --follow, one page: the tool's own result."""
        told = None
        while True:
            detail = self._get(view=view, **arguments)
            if self.as_json and (detail.text or not follow):
                self._print(detail)
            elif not self.as_json:
                clone_output.print_page(view, detail.text or "")
            arguments["cursor"] = detail.cursor or detail.resume or arguments["cursor"]
            if self.as_json and not follow:
                return
            if detail.cursor:
                continue
            if (detail.caveat, detail.clone.questions) != told and not self.as_json:
                told = detail.caveat, detail.clone.questions
                clone_output.print_aside(detail)
            if not follow or detail.clone.state not in UNFINISHED:
                return
            time.sleep(_FOLLOW_SECONDS)

    def _get(self, **arguments: object) -> Detail:
        detail = self._call("get", **arguments)
        assert isinstance(detail, Detail)
        return detail

    def _call(self, operation: str, **arguments: object) -> Result:
        try:
            call = parse_call(OPERATIONS[operation].tool, {"operation": operation, **arguments})
            return trio.run(self.node.call, call, LOCAL_CALLER)
        except Refusal as refusal:
            if self.as_json:
                print_json(to_structured(refusal))
            raise

    def _print(self, result: Result) -> None:
        if self.as_json:
            print_json(to_structured(result))
        else:
            clone_output.print_result(result)


def _progress(text: str) -> Status:
    """A spinner on stderr, if that is a terminal."""
    return console(stderr=True).status(text)


def _seconds(typed: str | None) -> float:
    try:
        seconds = float((typed or "0").strip().lower().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise click.BadParameter("Give seconds, or inf.", param_hint="--wait")
    return seconds
