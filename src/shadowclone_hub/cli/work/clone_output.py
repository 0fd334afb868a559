"""Clones as a terminal shows them."""

from collections.abc import Iterable, Iterator

import click
from rich.text import Text

from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.cli.output import ago, print_facts, print_table, say, warn
from shadowclone_hub.tools.results import (
    BUSY,
    Detail,
    Listing,
    Particulars,
    Result,
    State,
    Summary,
    Written,
)

_STATE_STYLES: dict[str, str] = {
    State.WAITING: "bold yellow",
    State.WORKING: "cyan",
    State.DONE: "green",
    State.FAILED: "red",
    State.LIMITED: "magenta",
    State.INTERRUPTED: "red",
}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def print_result(result: Result) -> None:
    if result.caveat:
        warn(result.caveat)
    match result:
        case Listing():
            _print_listing(result)
        case Detail(clone=clone):
            print_facts([*_facts(clone), *_more_facts(result.particulars)])
            _print_questions(clone)
        case Written(clone=clone):
            if result.repeated:
                say("That repeats an earlier call. To do it again, give a new --request-id.")
            print_facts(_facts(clone))
            _print_questions(clone)
            if clone.state in BUSY:
                say(f"\nWatch it: shadowclone-hub clone logs -f {clone.id}")


def print_clones(clones: Iterable[Summary]) -> None:
    print_table(
        ("ID", "STATE", "NODE", "REPOSITORY", "UPDATED", "TITLE"),
        (
            (c.id, _state(c), c.node, c.repository, ago(c.updated_at), one_line(c.title, 60))
            for c in clones
        ),
    )


def print_page(view: str, text: str) -> None:
    for line in harmless(text).splitlines(keepends=True):
        if view == "diff":
            is_header = line.startswith(("diff --git", "+++ ", "--- "))
            colour = None if is_header else _DIFF_COLOURS.get(line[0])
            line = click.style(line, fg=colour, bold=is_header)
        click.echo(line, nl=False)


def print_aside(detail: Detail) -> None:
    """What a reader of the log or the diff should not miss. It goes to stderr."""
    if detail.caveat:
        warn(detail.caveat)
    for question in detail.clone.questions:
        click.secho(f"It waits: {_how_to_answer(detail.clone, question.id)}", err=True, fg="yellow")


def progress(detail: Detail) -> Text:
    return Text(one_line(f"{detail.clone.state}: {detail.particulars.activity or ''}", 70))


def _print_listing(listing: Listing) -> None:
    if listing.clones:
        print_clones(listing.clones)
    else:
        say('No clones yet. Start one: shadowclone-hub clone start --repo NAME "TASK"')
    if listing.cursor:
        say(f"More: shadowclone-hub clone list --cursor {listing.cursor}")
    for clone in listing.clones:
        _print_questions(clone)


def _print_questions(clone: Summary) -> None:
    for question in clone.questions:
        click.secho(f"\n{clone.id} has a {question.kind}:", bold=True, fg="yellow")
        say("  | " + question.text.replace("\n", "\n  | "))
        if question.options:
            say(f"Options: {' | '.join(question.options)}")
        say(_how_to_answer(clone, question.id))


def _how_to_answer(clone: Summary, question: str) -> str:
    return f"shadowclone-hub clone answer {clone.id} {question} ANSWER"


def _state(clone: Summary) -> Text:
    return Text(clone.state + " (stale)" * clone.stale, _STATE_STYLES.get(clone.state, "dim"))


def _facts(clone: Summary) -> Iterator[tuple[str, object]]:
    yield "Clone", f"{clone.id} on {clone.node}"
    yield "Title", clone.title
    yield "State", f"{_state(clone).plain}, {ago(clone.updated_at)}"
    yield "Reason", clone.reason
    yield "Repository", f"{clone.repository} ({clone.agent}, {clone.mode})"
    yield "Branch", clone.branch
    yield "Pull request", clone.pull_request


def _more_facts(of: Particulars) -> Iterator[tuple[str, object]]:
    yield "Activity", of.activity
    yield "Base", of.base and f"{of.base.ref} at {of.base.commit[:12]}"
    yield "Workspace", of.workspace
    if usage := of.usage:
        cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:.2f}"
        yield "Usage", f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"
    yield "Task", of.task
    for message in of.messages:
        yield "Message", message.text + ("" if message.delivered else "\n(not delivered yet)")
    if check := of.check:
        verdict = f"{'passed' if check.passed else 'failed'} on {check.commit[:12]}"
        yield "Check", verdict if check.passed else f"{verdict}\n{check.output.rstrip()}"
    yield "Report", of.report
