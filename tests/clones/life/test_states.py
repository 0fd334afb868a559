"""The state table, with no I/O."""

from datetime import UTC, datetime, timedelta

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowclone_hub.agents.kind import Agent, Mode
from shadowclone_hub.clones import states as s
from shadowclone_hub.clones.jobs import Recheck
from shadowclone_hub.clones.races import ranks
from shadowclone_hub.clones.records import Clone, Request, Source, Work
from shadowclone_hub.clones.registry import Repository
from shadowclone_hub.clones.states import Effect, Ending, Phase
from shadowclone_hub.model.results import Base, Changes, State

NOW = datetime(2030, 1, 1, tzinfo=UTC)
ENDINGS = [
    *map(Ending, set(State) - {State.QUEUED, State.WORKING}),
    Ending(State.FAILED, may_pass=True),
    Ending(State.LIMITED, resets_at=NOW + timedelta(hours=1)),
]
UNASKED = st.sampled_from(
    [
        *(
            s.Launched(),
            s.Began(),
            s.QuestionOpened(),
            s.Noticed(),
            s.Suspended(),
            s.RunEnded(Ending(State.QUEUED), unread=False, resume=True),
            s.SourceReady(),
            s.SourceLost("Gone."),
        ),
        *(s.RunnerGone(resume=True), s.ResumeDue(resume=True)),
        *(s.RunEnded(e, unread=False, resume=True) for e in sorted(ENDINGS, key=repr)),
    ]
)
CHECK = s.JobAsked(Recheck())
ANY = UNASKED | st.sampled_from([s.Sent(), s.Answered(), s.Stopped(), s.Archived(), CHECK])


def new_clone(id="aaaaaaaa", changes=None, check="true", source=None):
    request = Request(
        repository=Repository(name="project", path="/project", mode=Mode.ASK, check=check),
        agent=Agent(name="puppet", command=("puppet",)),
        title="",
        task="",
        source=source,
        created_at=NOW,
    )
    work = Work(base=Base(ref="main", commit="0" * 40), changes=changes)
    return Clone(id=id, request=request, life=s.first_life(request), work=work)


def step(clone, event, now=NOW):
    life, effect = s.step(clone, event, now)
    return attrs.evolve(clone, life=life), effect


def live(clone, events, now=NOW):
    """Each step, taking only the events that can happen. A day passes between two."""
    for event in events:
        if s.allows(clone, type(event)):
            now += timedelta(days=1)
            clone, effect = step(clone, event, now)
            yield event, clone, effect


def after(clone, *events):
    for event in events:
        clone, _ = step(clone, event)
    return clone


def ended(clone, ending, resume=True):
    return after(clone, s.Launched(), s.Began(), s.RunEnded(ending, False, resume))


@given(st.booleans(), st.lists(ANY, max_size=30), st.lists(UNASKED, max_size=30))
def test_a_stopped_clone_never_wakes(chained, before, later):
    first = new_clone(source=Source(id="aaaaaaaa") if chained else None)
    *_, (_, stopped, _) = live(first, [*before, s.Stopped()])
    for event, clone, effect in live(
        stopped, [e for e in later if not isinstance(e, s.QuestionOpened)]
    ):
        assert clone.state != State.QUEUED
        assert clone.life.resume_at is None
        if Effect.START_RUNNER in effect:
            assert event == s.RunnerGone(True)
            assert clone.life.ending == State.STOPPED


@given(st.lists(st.sampled_from([e for e in ENDINGS if e.state != "waiting"]), max_size=12))
def test_no_run_of_failures_spends_quota_in_a_loop(endings):
    clone = new_clone()
    resumed = 0
    for ending in endings:
        clone = ended(clone, ending)
        resumed = 0 if ending.state == State.DONE else resumed
        if clone.life.resume_at is None:
            clone = after(clone, s.Sent())
            resumed = 0
        else:
            clone, effect = step(clone, s.ResumeDue(True), clone.life.resume_at)
            assert clone.state == State.QUEUED
            assert effect == Effect.TELL_OF_BREAK
            resumed += 1
        assert resumed <= 3


@given(st.lists(ANY, max_size=40))
def test_the_flags_always_fit_the_phase(events):
    for _, clone, _ in live(new_clone(), events):
        assert s.has_runner(clone) or clone.life.ending is None
        assert not clone.life.archived or s.phase_of(clone) == Phase.ENDED
        assert clone.life.resume_at is None or s.phase_of(clone) in (Phase.ENDED, Phase.QUEUED)


@pytest.mark.parametrize(
    ("ending", "seconds"),
    [
        (Ending(State.INTERRUPTED), [30, 30, 30]),
        (Ending(State.FAILED, may_pass=True), [60, 300, 900]),
        (Ending(State.LIMITED, resets_at=NOW + timedelta(hours=1)), [3605] * 3),
        (Ending(State.LIMITED, resets_at=NOW - timedelta(hours=1)), [60, 300, 900]),
        (Ending(State.LIMITED), []),
        (Ending(State.FAILED), []),
        (Ending(State.DONE), []),
    ],
)
def test_when_a_clone_resumes(ending, seconds):
    assert ended(new_clone(), ending, resume=False).life.resume_at is None
    clone = ended(new_clone(), ending)
    waits = []
    while clone.life.resume_at:
        waits.append((clone.life.resume_at - NOW).total_seconds())
        assert after(clone, s.ResumeDue(True)) == clone
        clone = ended(step(clone, s.ResumeDue(True), clone.life.resume_at)[0], ending)
    assert waits == seconds


def test_only_runners_that_began_count_as_failed_rescues():
    clone = after(new_clone(), s.Launched(), s.Began(), *[s.RunnerGone(True)] * 50)
    assert clone.state == State.WORKING
    assert clone.life.ending == State.INTERRUPTED
    clone = after(clone, *[s.Began(), s.RunnerGone(True)] * (s.MOST_RESCUES - 1))
    assert clone.state == State.WORKING
    clone, effect = step(after(clone, s.Began()), s.RunnerGone(True))
    assert clone.state == State.INTERRUPTED
    assert clone.life.resume_at is None
    assert Effect.KEEP_WORKSPACE in effect


def test_after_an_open_only_a_message_that_came_meanwhile_wakes_a_clone():
    opened = after(new_clone(), s.Stopped(), s.OpenedInteractively())
    left = s.RunEnded(Ending(State.DONE), unread=True, resume=True)
    assert after(opened, left).state == State.DONE
    assert after(opened, s.Sent(), left).state == State.QUEUED


def test_an_event_that_the_table_lacks_is_our_fault():
    with pytest.raises(RuntimeError, match="cannot happen"):
        after(new_clone(), s.QuestionOpened())


def test_a_race_is_ranked_once_all_have_ended():
    def entrant(id, state, lines, check="true"):
        clone = new_clone(id, Changes(min(lines, 1), lines, 0), check)
        return attrs.evolve(clone, life=attrs.evolve(clone.life, state=state))

    race = [
        entrant("failed", State.FAILED, 1),
        entrant("empty", State.DONE, 0),
        entrant("large", State.DONE, 9),
        entrant("small", State.DONE, 2),
    ]
    passed = {"empty", "large", "small"}
    assert ranks(race, passed) == {"small": 1, "large": 2, "empty": 3, "failed": 4}
    assert ranks([*race, entrant("late", State.WAITING, 0)], passed) == {}
    assert ranks([entrant(id, State.DONE, 1, check=None) for id in passed], passed) == {}
    assert ranks(race, passed={"empty"}) == {}


@pytest.mark.parametrize("verdict", [Ending(State.DONE), Ending(State.FAILED, by_check=True)])
def test_a_check_alone_decides_only_after_a_turn_that_ended_normally(verdict):
    def checked(ending):
        before = ended(new_clone(), ending)
        return before.life, ended(after(before, CHECK), verdict).life

    for normal in (Ending(State.DONE), Ending(State.FAILED, by_check=True)):
        assert checked(normal)[1].state == verdict.state
    for state in (State.FAILED, State.STOPPED, State.INTERRUPTED, State.LIMITED):
        before, later = checked(Ending(state, "Why."))
        assert later == before


@pytest.mark.parametrize("began", [(), (s.Launched(), s.Began())])
def test_a_message_during_a_check_alone_gets_its_turn(began):
    done = ended(new_clone(), Ending(State.DONE))
    clone = after(done, CHECK, *began, s.Sent())
    if began:
        clone = after(clone, s.Noticed(), s.RunEnded(Ending(State.DONE), True, True))
    assert clone.state == State.QUEUED
    assert clone.life.job.is_unattended
