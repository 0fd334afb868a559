"""How a commit's CI stands, and who can mend it.

No one list of GitHub's tells. Check runs keep old failures beside newer passes, lack a workflow
that could not start, and are closed to fine-grained tokens. Workflow runs know only Actions.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from enum import Enum, auto

import attrs
import trio

from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import ProgramFailed
from shadowclone_hub.base.text import one_line
from shadowclone_hub.forge.github.api import MOST_PAGES, PAGE_SIZE, Api
from shadowclone_hub.forge.github.models import Annotation, CheckRun, CommitStatus, Job, WorkflowRun
from shadowclone_hub.forge.github.places import Place
from shadowclone_hub.forge.unattended import Environ, refusing
from shadowclone_hub.model.masking import Masker

_MOST_ANNOTATED = 5  # jobs of one run
_TIME_LIMIT = "exceeded the maximum execution time"  # no field of GitHub's says it
_SECONDS_TO_STOP = 20  # that a job takes to end after its limit, which is whole minutes


class Verdict(Enum):
    """What one check says of the commit."""

    PASSED = auto()
    PENDING = auto()
    FAILED = auto()  # the agent may be able to fix it
    BLOCKED = auto()  # it never ran, or waits for a person
    CANCELLED = auto()


_VERDICTS: dict[str | None, Verdict] = {
    **dict.fromkeys(("success", "neutral", "skipped"), Verdict.PASSED),
    **dict.fromkeys((None, "pending"), Verdict.PENDING),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), Verdict.FAILED),
    "cancelled": Verdict.CANCELLED,
}


@attrs.frozen
class CiCheck:
    """A job, a commit status, or a workflow run that its jobs do not account for."""

    key: str  # differs for each time that it ran
    name: str
    verdict: Verdict
    said: str
    job: int | None = None  # of GitHub Actions, which has a log


@attrs.frozen
class CiResult:
    """The newest result of each check of one commit."""

    checks: tuple[CiCheck, ...]
    is_whole: bool  # this login could read every list
    had_failed: bool  # a result that did not pass has been replaced

    @property
    def state(self) -> str:
        """One of `failed`, `pending`, `passed` and `none`."""
        if self.failing:
            return "failed"
        if self.pending:
            return "pending"
        return "passed" if self.checks else "none"

    @property
    def failing(self) -> tuple[str, ...]:
        """The names of the checks that ended without passing."""
        return _names([*self.for_agent, *self._for_owner])

    @property
    def pending(self) -> tuple[str, ...]:
        """The names of the checks that have not ended."""
        return _names(self._with(Verdict.PENDING))

    @property
    def for_agent(self) -> list[CiCheck]:
        """The failures that a change to the work may fix."""
        return self._with(Verdict.FAILED)

    @property
    def for_owner(self) -> str | None:
        """What only the owner can mend, in words."""
        if not self._for_owner:
            return None
        names = one_line(", ".join(_names(self._for_owner)), 200)
        said = one_line(self._for_owner[0].said, 400)
        return (
            f"CI did not run to its end ({names}), which the agent cannot fix. The owner sees to "
            f"the cause and runs it again on GitHub. The cause: {said}"
        )

    @property
    def _for_owner(self) -> list[CiCheck]:
        # One job's failure cancels the others of its matrix, which is no news.
        cancelled = [] if self.for_agent else self._with(Verdict.CANCELLED)
        return self._with(Verdict.BLOCKED) + cancelled

    def _with(self, verdict: Verdict) -> list[CiCheck]:
        return [check for check in self.checks if check.verdict == verdict]


async def ci_of(url: str, environ: Environ, commit: str) -> CiResult:
    """Ask GitHub how CI stands for a commit of the pull request at `url`."""
    place, _ = Place.of_link(url)
    with refusing(f"The CI of {url} could not be read"):
        return await read_ci(Api(place.host, environ), place, commit)


async def read_ci(api: Api, place: Place, commit: str) -> CiResult:
    """Read a commit's CI. It takes three requests, side by side, if nothing has failed."""
    lists = await _Lists.fetch(api, place, commit)
    runs = _newest_runs(lists.runs or ())
    suites = {run.check_suite_id for run in lists.runs or ()}
    of_suite: dict[int | None, list[CheckRun]] = {}
    others: dict[object, CheckRun] = {}
    for each in sorted(lists.check_runs or (), key=lambda each: each.id):
        if each.check_suite and each.check_suite.id in suites:
            of_suite.setdefault(each.check_suite.id, []).append(each)
        else:  # two workflows may each have a job of one name
            others[each.app, each.name, each.check_suite if _is_actions(each) else None] = each
    checks: list[CiCheck] = []
    for run in runs:
        check_runs = None if lists.check_runs is None else of_suite.get(run.check_suite_id, [])
        checks += await _checks_of_run(api, place, run, check_runs)
    checks += map(_of_check_run, others.values())
    checks += map(_of_status, lists.statuses or ())
    mask = Masker(api.environ)
    masked = (
        attrs.evolve(check, name=one_line(mask(check.name), 100), said=mask(check.said))
        for check in checks
    )
    replaced = [run for run in lists.runs or () if run not in runs]
    had_failed = any(_verdict(run.conclusion) != Verdict.PASSED for run in replaced)
    return CiResult(tuple(masked), lists.is_whole, had_failed)


@attrs.define
class _Lists:
    """GitHub's three lists for one commit. None stands for one that this login cannot read."""

    runs: list[WorkflowRun] | None = None
    check_runs: list[CheckRun] | None = None
    statuses: list[CommitStatus] | None = None

    @property
    def is_whole(self) -> bool:
        lists = (self.runs, self.check_runs, self.statuses)
        return all(each is not None and len(each) < MOST_PAGES * PAGE_SIZE for each in lists)

    @classmethod
    async def fetch(cls, api: Api, place: Place, commit: str) -> "_Lists":
        lists = cls()
        path = f"{place.path}/commits/{commit}"
        errors: list[OwnerError] = []

        async def runs() -> None:
            listed = f"{place.path}/actions/runs"
            lists.runs = await api.readable_pages(
                WorkflowRun, listed, "workflow_runs", head_sha=commit
            )

        async def check_runs() -> None:
            lists.check_runs = await api.readable_pages(
                CheckRun, f"{path}/check-runs", "check_runs"
            )

        async def statuses() -> None:
            # Its combined `state` is of no use, since that is `pending` with no status at all.
            lists.statuses = await api.readable_pages(CommitStatus, f"{path}/status", "statuses")

        async def noting_errors(fetch: Callable[[], Awaitable[None]]) -> None:
            try:
                await fetch()
            except OwnerError as error:
                errors.append(error)

        async with trio.open_nursery() as nursery:
            for fetch in (runs, check_runs, statuses):
                nursery.start_soon(noting_errors, fetch)
        if errors:
            raise errors[0]
        if lists.runs is None and lists.check_runs is None:
            raise ProgramFailed(
                "gh's login may read neither Actions nor Checks there. The owner gives its token "
                "read access to Actions."
            )
        return lists


def _newest_runs(runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
    """Keep the newest run of each workflow and event. One that was skipped replaces no other."""
    ranked = sorted(runs, key=lambda run: (run.conclusion != "skipped", run.id))
    newest = {(run.workflow_id, run.event): run for run in ranked}
    return sorted(newest.values(), key=lambda run: run.id)


async def _checks_of_run(
    api: Api, place: Place, run: WorkflowRun, check_runs: Sequence[CheckRun] | None
) -> list[CiCheck]:
    """List a workflow run's jobs, and the run itself if it says what none of them does."""
    checks = {each.id: _of_check_run(each) for each in check_runs or ()}
    verdict = _verdict(run.conclusion)
    verdicts = {verdict, *(check.verdict for check in checks.values())}
    may_hide_failures = check_runs is None and verdict != Verdict.PASSED
    if may_hide_failures or verdicts & {Verdict.FAILED, Verdict.CANCELLED}:
        jobs = await api.pages(Job, f"{place.path}/actions/runs/{run.id}/jobs", "jobs")
        reports = {each.id for each in check_runs or () if each.output.summary}
        doubtful = [job for job in jobs if job.conclusion == "cancelled" or _never_began(job)]
        for job in jobs:
            remarks = None
            if job in doubtful[:_MOST_ANNOTATED] and check_runs is not None:
                remarks = await _annotations(api, place, job)
            judged = _of_job(job, remarks)
            # A report that a workflow posts as a check run has no steps either, but has words.
            if not (job.id in reports and _never_began(job)):
                checks[job.id] = judged
    has_only_passes = all(check.verdict == Verdict.PASSED for check in checks.values())
    if not checks or (has_only_passes and verdict != Verdict.PASSED):
        said = str(run.conclusion)
        if verdict == Verdict.FAILED:
            said = f"The workflow {run.path} could not start its jobs. Its file is likely invalid."
        checks[run.id] = CiCheck(f"run-{run.id}", run.name or run.path, verdict, said)
    return list(checks.values())


async def _annotations(api: Api, place: Place, job: Job) -> str | None:
    found = await api.readable_pages(Annotation, f"{place.path}/check-runs/{job.id}/annotations")
    return None if found is None else "\n".join(each.message or "" for each in found)


def _of_job(job: Job, remarks: str | None) -> CiCheck:
    """Judge a job by its steps and by its annotations, which are None if they were not read."""
    verdict = _verdict(job.conclusion)
    said = remarks or str(job.conclusion)
    if _never_began(job):
        verdict = Verdict.BLOCKED
        said = remarks or "GitHub started no step, as happens when minutes or billing run out."
    elif verdict == Verdict.CANCELLED and job.steps:
        if remarks is None and (minutes := _whole_minutes(job)):
            verdict = Verdict.FAILED
            said = f"It was cancelled after {minutes} min, which is likely its time limit."
        elif _TIME_LIMIT in said:
            verdict = Verdict.FAILED
    return CiCheck(f"check-{job.id}", job.name, verdict, said, job.id)


def _never_began(job: Job) -> bool:
    return job.conclusion == "failure" and not job.steps


def _whole_minutes(job: Job) -> int:
    """Return for how many minutes a job ran, if it ended just after a whole one, and else 0."""
    if not (job.started_at and job.completed_at):
        return 0
    minutes, seconds = divmod(int((job.completed_at - job.started_at).total_seconds()), 60)
    return minutes if seconds <= _SECONDS_TO_STOP else 0


def _of_check_run(run: CheckRun) -> CiCheck:
    parts = (run.output.title, run.output.summary, run.output.text)
    said = "\n\n".join(filter(None, parts)) or str(run.conclusion)
    job = run.id if _is_actions(run) else None
    return CiCheck(f"check-{run.id}", run.name, _verdict(run.conclusion), said, job)


def _of_status(status: CommitStatus) -> CiCheck:
    said = f"{status.description or status.state}\n{status.target_url or ''}"
    return CiCheck(f"status-{status.id}", status.context, _verdict(status.state), said)


def _is_actions(run: CheckRun) -> bool:
    return run.app is not None and run.app.slug == "github-actions"


def _verdict(conclusion: str | None) -> Verdict:
    return _VERDICTS.get(conclusion, Verdict.BLOCKED)


def _names(checks: Iterable[CiCheck]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check.name for check in checks))
