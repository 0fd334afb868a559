"""A member that is told to end, and then loses all its processes, as a deleted pod does."""

from datetime import UTC, datetime

import attrs
import pytest

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.clones import states as s
from shadowclone_hub.clones.jobs import Recheck, RunCommand
from shadowclone_hub.clones.records import Clone, Request, Work
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.model.results import Base, State
from tests.support.puppet import HOLD
from tests.support.waiting import until

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def test_a_member_saves_and_reports_its_clones_and_they_go_on_when_it_is_back(pool):
    pod = pool.pod("pods-0")
    config = pod.user_home / "node.toml"
    config.write_text(
        config.read_text().replace("max-clones = 2", "max-clones = 1\nresume = false")
    )
    link = pool.link(pod)
    pool.until_online(link)
    working = pool.write("start", task=f"run: echo half > work\n{HOLD}")["clone"]["id"]
    waiting = pool.write("start", task="say: Second")["clone"]["id"]
    until((pod.home.workspace(working) / "holding").exists)

    assert link.end() == 0

    clones = {clone["id"]: clone for clone in pool.read("list")["clones"]}
    assert clones[working]["state"] == "queued"
    assert clones[waiting]["state"] == "queued"
    [repository] = pod.json_here("repo", "list")
    assert pod.git(repository["path"], "show", f"{clones[working]['branch']}:work") == "half"
    until(lambda: not pod.processes(), "its last runner to leave, and start no other")
    assert not pod.home.workspace(waiting).exists()
    pod.run("clone", "start", "--repo", "project", "More", exits=1)

    (pod.home.workspace(working) / "go").touch()
    pool.until_online(pool.link(pod))

    for id in (working, waiting):
        assert pool.read("get", id=id, wait=50)["clone"]["state"] == "done"


def after(*events, clone=None):
    if clone is None:
        request = Request(
            repository=Repository(name="project", path="/project", mode=Mode.SANDBOXED),
            agent=Agent(name="puppet", command=("puppet",)),
            title="",
            task="",
            created_at=NOW,
        )
        work = Work(base=Base(ref="main", commit="0" * 40))
        clone = Clone(id="aaaaaaaa", request=request, life=s.first_life(request), work=work)
    for event in events:
        clone = attrs.evolve(clone, life=s.step(clone, event, NOW)[0])
    return clone


def obeyed(clone):
    """The clone once its runner has left as it was told to."""
    return after(s.RunEnded(s.Ending(clone.life.ending), False, True), clone=clone)


BEGUN = (s.Launched(), s.Began())
DONE = (*BEGUN, s.RunEnded(s.Ending(State.DONE), False, True))


def test_no_number_of_ends_counts_as_a_resume():
    clone = after()
    for _ in range(s.MOST_RESUMES + 2):
        clone = obeyed(after(*BEGUN, s.Suspended(), clone=clone))

    assert clone.state == State.QUEUED
    assert clone.life.resumes == 0


@pytest.mark.parametrize(
    ("events", "phase"),
    [
        ((*BEGUN, s.QuestionOpened(), s.Suspended()), s.Phase.PARKED),
        ((*BEGUN, s.Suspended(), s.RunnerGone(True), s.Began()), s.Phase.QUEUED),
        ((*BEGUN, s.Suspended(), s.Stopped()), s.Phase.ENDED),
        ((*BEGUN, s.Stopped(), s.Suspended()), s.Phase.ENDED),
    ],
    ids=["a question stays open", "killed while saving", "stopped after", "stopped before"],
)
def test_where_an_end_leaves_a_clone(events, phase):
    assert s.phase_of(obeyed(after(*events))) == phase


def test_a_check_is_run_again():
    clone = obeyed(after(*DONE, s.JobAsked(Recheck()), *BEGUN, s.Suspended()))

    assert clone.state == State.QUEUED
    assert isinstance(clone.life.job, Recheck)


def test_a_command_is_not_run_twice():
    job = RunCommand(command="deploy", seconds=60)

    assert obeyed(after(*DONE, s.JobAsked(job), *BEGUN, s.Suspended())).state == State.DONE
