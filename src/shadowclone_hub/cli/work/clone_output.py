"""Clones as a terminal shows them."""

import base64
import sys
from collections.abc import Iterable, Mapping

import click

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.cli.output import ago, print_facts, print_table, say, warn
from shadowclone_hub.cli.work.clone_facts import (
    facts,
    final_outcome,
    last_run,
    more_facts,
    state_of,
)
from shadowclone_hub.cli.work.next_steps import REPEATED, clone_command, steps_for
from shadowclone_hub.cli.work.schedule_output import print_scheduled, print_schedules
from shadowclone_hub.model.calls import Answer, View
from shadowclone_hub.model.morning import describe_totals
from shadowclone_hub.model.notices import split_notice
from shadowclone_hub.model.quoting import without_data_tags
from shadowclone_hub.model.results import (
    Detail,
    Details,
    Listing,
    Picture,
    Question,
    QuestionKind,
    Result,
    Scheduled,
    SessionDetail,
    SessionList,
    Summary,
    Written,
)
from shadowclone_hub.model.warnings import Warn

_LISTED_WARNINGS = (Warn.NOT_PUBLISHED, Warn.NO_CHANGE, Warn.CONFLICTS)
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_ASKS: dict[str, str] = {
    QuestionKind.PERMISSION: "asks permission",
    QuestionKind.PLAN: "proposes a plan",
}
_ANSWERS: dict[str, str] = {
    QuestionKind.PERMISSION: "allow   (or another option)",
    QuestionKind.PLAN: "approve   (or what to change)",
}


def print_result(result: Result) -> None:
    """Print any result, with its warning and what to type next."""
    if isinstance(result, Listing):
        print_listing(result, {})
        return
    if isinstance(result, Scheduled):
        print_scheduled(result)
        return
    confirmed, warning = split_notice(result.warning or "")
    _print_warning(warning)
    if confirmed:
        say(confirmed)
    match result:
        case Detail(clone=clone):
            print_facts([*facts(clone), *more_facts(clone, result.details)])
            _print_questions(clone)
            _print_steps(clone, result.details)
        case Written():
            _print_written(result)
        case SessionList():
            _print_sessions(result)
        case SessionDetail():
            _print_session(result)


def print_run(detail: Detail) -> None:
    """Print a clone in brief, so that the output of its last `run` is what ends the screen."""
    _print_warning(detail.warning)
    print_facts([*facts(detail.clone), last_run(detail.details)])
    _print_questions(detail.clone)


def print_listing(listing: Listing, options: Mapping[str, object]) -> None:
    """Print a page of clones and their questions. The next page's command repeats `options`."""
    filters = [f"--{name}={value}" for name, value in options.items() if value and name != "cursor"]
    _print_warning(listing.warning)
    if listing.since:
        say(describe_totals(listing))
    if listing.clones:
        print_clones(listing.clones)
    elif filters:
        say("No clone matches.")
    else:
        say('No clones yet. Start one: shadowclone-hub clone start --repo NAME "TASK"')
    if listing.cursor:
        say(f"More: {clone_command('list', *filters, '--cursor', listing.cursor)}")
    for clone in listing.clones:
        if listing.since:
            told = filter(None, (final_outcome(clone), clone.reason, clone.pull_request))
            print_facts([(clone.id, "\n".join(told))])
            continue
        for warning in clone.warnings:
            if warning.code in _LISTED_WARNINGS:
                say(f"{clone.id}: {warning.text}")
    for clone in listing.clones:
        _print_questions(clone)
    if listing.schedules:
        say()
        print_schedules(listing.schedules)
    if listing.more_schedules:
        say("More: shadowclone-hub schedule list")


def print_clones(clones: Iterable[Summary]) -> None:
    """Print clones as a table."""
    print_table(
        ("ID", "STATE", "NODE", "REPOSITORY", "UPDATED", "TITLE"),
        ((c.id, state_of(c), c.node, c.repository, ago(c.updated_at), _title(c)) for c in clones),
    )


def print_page(view: View, detail: Detail) -> None:
    """Print one page of a view: its text, in colour for a diff, or its picture's bytes."""
    if detail.image:
        _print_picture(detail.image)
        return
    text = harmless(detail.text or "")
    if view == View.DIFF and sys.stdout.isatty():
        text = "".join(map(_coloured, text.splitlines(keepends=True)))
    click.echo(text, nl=False)
    if detail.lists and detail.lists.ignored and not detail.cursor:
        command = clone_command("cat", detail.clone.id, "PATH")
        click.echo(f"\nRead an ignored file: {command}", err=True)


def print_aside(detail: Detail) -> None:
    """Print to stderr what a reader of a view should not miss: a warning, or an open question."""
    _print_warning(detail.warning)
    if not detail.clone.allows(Answer):
        return
    for question in detail.clone.questions:
        click.secho(f"It waits: {_how_to_answer(detail.clone, question)}", err=True, fg="yellow")


def progress(detail: Detail) -> str:
    """Word what a busy clone is doing, for the spinner."""
    return one_line(f"{detail.clone.state}: {detail.details.activity or ''}", 70)


def _coloured(line: str) -> str:
    """Colour one line of a diff."""
    is_header = line.startswith(("diff --git", "+++ ", "--- "))
    return click.style(line, fg=None if is_header else _DIFF_COLOURS.get(line[0]), bold=is_header)


def _print_warning(warning: str | None) -> None:
    if warning:
        warn(without_data_tags(warning))


def _print_picture(picture: Picture) -> None:
    if sys.stdout.isatty():
        raise OwnerError(
            f"That is a picture ({picture.media_type}, {picture.width}x{picture.height}). "
            "Add > FILE to the command to save it."
        )
    click.echo(base64.b64decode(picture.base64), nl=False)


def _print_written(written: Written) -> None:
    clone = written.clone
    if written.repeated:
        say(REPEATED)
    base = [("Base", written.base and f"{written.base.ref} at {written.base.commit[:12]}")]
    if len(written.clones) > 1:
        print_clones(written.clones)
        print_facts(base)
        say(f"\nWatch the race: shadowclone-hub clone list --search {clone.group} --wait inf")
        say("That returns each time one asks or ends. With a check, the last end ranks them.")
        return
    print_facts([*facts(clone), *base])
    _print_questions(clone)
    if written.url and clone.preview:
        if not clone.preview.is_live:
            raise OwnerError("The preview does not run. Once its cause is mended, ask again.")
        say(f"\nOpen this link within 10 minutes. It works once:\n{written.url}")
        return
    _print_steps(clone)


def _print_steps(clone: Summary, details: Details | None = None) -> None:
    steps = list(steps_for(clone, details))
    if steps:
        say()
        print_facts(steps)


def _print_sessions(found: SessionList) -> None:
    if not found.sessions:
        say("No session in the last week, in a repository added with `repo add PATH --sessions`.")
        return
    rows = (
        (s.id, s.state, s.node, s.repository, s.agent, ago(s.updated_at), one_line(s.title, 60))
        for s in found.sessions
    )
    print_table(("ID", "STATE", "NODE", "REPOSITORY", "AGENT", "UPDATED", "TITLE"), rows)
    say("\nRead its last messages: shadowclone-hub clone show ID")
    say('Go on from one: shadowclone-hub clone start --from ID --node NODE "TASK"')


def _print_session(detail: SessionDetail) -> None:
    session = detail.session
    print_facts(
        [
            ("Session", f"{session.id} on {session.node}"),
            ("Title", session.title),
            ("State", f"{session.state}, {ago(session.updated_at)}"),
            ("Repository", f"{session.repository} ({session.agent})"),
            *((message.by.capitalize(), message.text) for message in detail.messages),
        ]
    )


def _print_questions(clone: Summary) -> None:
    for question in clone.questions:
        asks = _ASKS.get(question.kind, "asks you")
        click.secho(f"\n{clone.id} {asks}:", bold=True, fg="yellow")
        say("  | " + question.text.replace("\n", "\n  | "))
        if question.is_cut:
            say(f"Read it whole: {clone_command('report', clone.id)}")
        if question.options:
            several = " (one or several, with commas)" if question.multiple else ""
            say(f"Options{several}: {' | '.join(question.options)}")
        if clone.allows(Answer):
            say(_how_to_answer(clone, question))


def _how_to_answer(clone: Summary, question: Question) -> str:
    answer = _ANSWERS.get(question.kind, "ANSWER")
    return f"shadowclone-hub clone answer {clone.id} {question.id} {answer}"


def _title(clone: Summary) -> str:
    """Word a title for a table. A race's entries share one, so each has its rank and agent too."""
    title = one_line(clone.title, 60)
    if not clone.group:
        return title
    rank = f"#{clone.rank} " if clone.rank else ""
    return f"[{rank}{clone.agent}] {title}"
