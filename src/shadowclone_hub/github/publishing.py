"""`publish`: push a clone's branch to `origin`, and describe it in a draft pull request.

A publish that failed half way can be repeated: neither step does anything twice.
"""

import os
import re
import shutil
from pathlib import Path

import attrs

from shadowclone_hub.base.text import harmless, one_line
from shadowclone_hub.github.api import GitHub, PullRequest
from shadowclone_hub.github.unattended import Failed, Overdue, run_unattended
from shadowclone_hub.tools.masking import Masker
from shadowclone_hub.tools.refusal import Code, Refusal
from shadowclone_hub.tools.results import Check
from shadowclone_hub.tools.sizes import CUT
from shadowclone_hub.workspaces.git import owners_git

PUSH_SECONDS = 120

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# Undoes each setting of the owner's that would push more, force, merge or ask for a passphrase.
_PUSH_NOTHING_ELSE = (
    *("-c", "remote.origin.mirror=false", "-c", "push.pushOption="),
    *("push", "--no-follow-tags", "--recurse-submodules=no", "--no-signed"),
)
# GitHub takes 65,536 characters, and a fence can be as long as what it holds.
_REPORT_LENGTH = 12_000
_OUTPUT_LENGTH = 4000
_BEGIN, _END = "<!-- shadowclone-hub: begin -->", "<!-- shadowclone-hub: end -->"


@attrs.frozen(kw_only=True)
class Proposal:
    repository: Path
    branch: str
    commit: str
    base_ref: str
    title: str
    report: str | None
    check: Check | None


@attrs.frozen(kw_only=True)
class Published:
    pull_request: str | None = None
    remark: str | None = None  # why there is no pull request


async def publish(proposal: Proposal) -> Published:
    """Raises `Refusal` with the cause, and says so if the branch was pushed by then."""
    github = GitHub.at(await _origin_url(proposal))
    await _push(proposal)
    pushed = f"{proposal.branch} was pushed to origin"
    if github is None:
        return Published(remark=f"{pushed}, which is not on GitHub, so it has no pull request.")
    if not await github.is_signed_in():
        install = "" if shutil.which("gh") else "installs gh and "
        return Published(
            remark=f"{pushed}. For a pull request, the owner {install}runs `gh auth login "
            f"--hostname {github.host}` on this node; then publish again."
        )
    try:
        return Published(pull_request=(await _describe(proposal, github)).html_url)
    except Failed as failure:
        raise Refusal(
            Code.INVALID,
            f"{pushed}, but its pull request was not opened or updated. It is safe to publish "
            f"again once the cause is mended: {failure}",
        ) from None


async def _git(proposal: Proposal, *arguments: str) -> str:
    """Unlike our other git commands, with the owner's hooks: pre-push uploads LFS content, and
    may be what keeps a secret from leaving."""
    argv = ["git", "-C", str(proposal.repository), *arguments]
    command = owners_git(proposal.repository).place(argv, _NO_PROMPTS)
    return await run_unattended(command, PUSH_SECONDS)


async def _origin_url(proposal: Proposal) -> str:
    try:
        return await _git(proposal, "remote", "get-url", "--push", "origin")
    except Failed as failure:
        raise Refusal(
            Code.INVALID,
            f"Nothing was pushed: git finds no origin for {proposal.repository} ({failure}). "
            "The owner adds one there with `git remote add origin URL`.",
        ) from None


async def _push(proposal: Proposal) -> None:
    branch = proposal.branch
    try:
        await _git(
            proposal, *_PUSH_NOTHING_ELSE, "origin", f"{proposal.commit}:refs/heads/{branch}"
        )
    except Overdue:
        raise Refusal(
            Code.LIMIT,
            f"The push of {branch} did not finish in {PUSH_SECONDS} s. It is safe to publish "
            f"again, or the owner runs `git push origin {branch}` on this node.",
        ) from None
    except Failed as failure:
        # git's hints advise a pull, which is not the caller's to do.
        said = re.sub(r"(?m)\n^hint:.*", "", str(failure))
        advice = (
            "origin has commits there that the clone has not, and a push is never forced. "
            "The owner deletes that branch on origin, or merges the two; then publish again."
            if re.search(r"\((non-fast-forward|fetch first)\)", said)
            else "Publish again once the cause is mended."
        )
        raise Refusal(Code.INVALID, f"{branch} was not pushed. {advice} git: {said}") from None


async def _describe(proposal: Proposal, github: GitHub) -> PullRequest:
    section = _section(proposal)
    if existing := await github.open_pull_request(proposal.branch):
        return await github.set_body(existing, _with_section(existing.body or "", section))
    base = re.sub(r"^(refs/heads/|(refs/remotes/)?origin/)", "", proposal.base_ref)
    return await github.create_draft(
        head=proposal.branch,
        base=await github.branch_or_default(base),
        title=_inert_title(proposal.title) or proposal.branch,
        body=section,
    )


def _with_section(body: str, section: str) -> str:
    """Keep whatever people wrote around our part of the description."""
    before, _, rest = body.partition(_BEGIN)
    _, end, after = rest.rpartition(_END)
    return f"{before}{section}{after}" if end else f"{body}\n\n{section}".lstrip()


def _section(proposal: Proposal) -> str:
    mask = Masker(os.environ)
    parts = [_BEGIN, f"A coding agent wrote this branch, up to {proposal.commit}."]
    if report := mask(proposal.report or ""):
        report = harmless(report.replace("\r\n", "\n"))
        cut = CUT * (len(report) > _REPORT_LENGTH)
        parts += ["### Its report", _fenced(report[:_REPORT_LENGTH] + cut)]
    if check := proposal.check:
        verdict = "passed" if check.passed else "failed"
        earlier = "" if check.commit == proposal.commit else ", which is not the last commit"
        parts.append(f"### The check {verdict} on {check.commit[:12]}{earlier}")
        if output := harmless(mask(check.output).replace("\r\n", "\n")):
            parts.append(_fenced(CUT * (len(output) > _OUTPUT_LENGTH) + output[-_OUTPUT_LENGTH:]))
    else:
        parts.append("### No check was run")
    return "\n\n".join([*parts, _END])


def _fenced(text: str) -> str:
    """In a code block GitHub mentions nobody, closes no issue and loads no image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _inert_title(title: str) -> str:
    """A title has no code blocks, so a space breaks up each mention and issue reference."""
    line = one_line(Masker(os.environ)(title))
    return re.sub(r"(?i)(@(?=\w)|(#|\bGH-|/issues/|/pull/)(?=\d))", r"\1 ", line)
