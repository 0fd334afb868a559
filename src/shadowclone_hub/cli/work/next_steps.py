"""What to type next, worked out from a result's data.

A node words its messages for the two tools, and they may hold a program's words. So they are
printed as they are, and the terminal adds its own commands below them.
"""

import shlex
from collections.abc import Iterator, Sequence

import click

from shadowclone_hub.model.calls import Archive, Merge, Preview, Publish, Send, Stop
from shadowclone_hub.model.kinds import Kind
from shadowclone_hub.model.refusal import Code, Refusal
from shadowclone_hub.model.results import BUSY, SEE_REPORT, UNFINISHED, Details, State, Summary
from shadowclone_hub.model.warnings import Warn

REPEATED = "That repeats an earlier call. To do it again, give a new --request-id."


def steps_for(clone: Summary, details: Details | None = None) -> Iterator[tuple[str, str]]:
    """Yield each command that makes sense for a clone now, after a label that says what it does."""
    if clone.stale:
        return
    if clone.state in BUSY:
        yield "Wait for it", clone_command("show", clone.id, "--wait", "inf")
        yield "Watch it", clone_command("logs", "-f", clone.id)
    if clone.state not in UNFINISHED:
        yield from _steps_after_the_end(clone, details or Details())
    if clone.allows(Preview):
        yield "Try its app", clone_command("preview", clone.id)
    if clone.allows(Stop):
        label = "Stop it" if clone.state in UNFINISHED else "Keep it from going on"
        if clone.state not in UNFINISHED and clone.preview and clone.preview.is_live:
            label = "Stop it and its preview"
        yield label, clone_command("stop", clone.id)
    if clone.allows(Archive):
        yield "Put it away", clone_command("archive", clone.id)


def _steps_after_the_end(clone: Summary, details: Details) -> Iterator[tuple[str, str]]:
    codes = {warning.code for warning in clone.warnings}
    if clone.state != State.DONE:
        yield "Read its log", clone_command("logs", clone.id)
    if details.report and details.report.endswith(SEE_REPORT):
        yield "Read its whole report", clone_command("report", clone.id)
    if clone.changes and clone.changes.files:
        yield "Read its changes", clone_command("diff", clone.id)
    if Warn.UNSAVED in codes:
        yield "See what is not saved", clone_command("diff", "--stat", clone.id)
    if Warn.LEFT_OUT in codes:
        yield "See what its machine grants", "shadowclone-hub repo list"
    if details.findings and details.from_:
        comment = clone_command("send", details.from_, "--comment", "PATH:LINE:TEXT")
        yield "Have a finding fixed", comment
    if clone.allows(Send):
        yield "Tell it more", clone_command("send", clone.id, "TEXT")
        if clone.kind == Kind.QUESTION:
            yield "Let it edit", clone_command("send", clone.id, "--kind", "change", "TEXT")
        if details.behind and details.base and not clone.merged:
            yield "Merge its base in", clone_command("send", clone.id, "--base", details.base.ref)
        elif Warn.BASE_NOT_MERGED in codes:
            yield "Try the merge again", clone_command("send", clone.id, "--base", "REF")
        if clone.state == State.LIMITED:
            yield "Hand it over", clone_command("send", clone.id, "--agent", "AGENT")
    if clone.allows(Publish) and clone.state == State.DONE:
        yield "Publish it", clone_command("publish", clone.id)
    if clone.allows(Merge):
        yield "Merge it", clone_command("merge", clone.id)


def advice_for(refusal: Refusal) -> Iterator[str]:
    """Yield the lines that follow a refusal's message."""
    spellings = typed_as(refusal.arguments)
    if spellings:
        pairs = ", ".join(f"`{name}` is {spelling}" for name, spelling in spellings.items())
        yield f"In this command, {pairs}."
    if refusal.confirm:
        yield f"To go ahead, run it again with --confirm {refusal.confirm}"
    if refusal.code == Code.UNKNOWN_OUTCOME and refusal.request_id:
        yield f"To repeat it safely, add --request-id {shlex.quote(refusal.request_id)}"


def typed_as(arguments: Sequence[str]) -> dict[str, str]:
    """Say how the running command spells these arguments of a call, such as TASK or --repo."""
    parameters = click.get_current_context().command.params
    spellings = {each.name: _spelling_of(each) for each in parameters}
    return {name: spellings[name] for name in arguments if name in spellings}


def clone_command(*words: str) -> str:
    """Return a `clone` command that can be pasted into a shell."""
    return shlex.join(["shadowclone-hub", "clone", *words])


def _spelling_of(parameter: click.Parameter) -> str:
    if isinstance(parameter, click.Argument):
        return parameter.human_readable_name
    return parameter.opts[0]
