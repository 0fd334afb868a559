"""All that steers a clone: one pure function from a clone and an event to its next `Life`.

             ┌──────── Sent, ResumeDue, JobAsked ────────┐
             ▼                                           │
SOURCED ─▶ QUEUED ── Launched ─▶ WORKING ── RunEnded ─▶ ENDED
             ▲                    │   ▲
      Answered, Sent QuestionOpened   Answered
             │                    ▼   │
           PARKED ◀─ RunEnded ── WAITING

`events.py` names what can happen, and `table.py` what each event does in each phase. `JobAsked`
takes an ended or parked clone through QUEUED and WORKING, and `errands.py` brings it back.
`Suspended` has a runner save its clone and put it back in QUEUED, as its node ends.
"""

from shadowclone_hub.clones.states.events import (
    Answered,
    Archived,
    Began,
    Effect,
    Ending,
    Event,
    Followed,
    JobAsked,
    Launched,
    Noticed,
    OpenedInteractively,
    QuestionOpened,
    ResumeDue,
    RunEnded,
    RunnerGone,
    Sent,
    SourceLost,
    SourceReady,
    Stopped,
    Suspended,
)
from shadowclone_hub.clones.states.steps import AFTER_FALSE_START, MOST_RESCUES
from shadowclone_hub.clones.states.table import (
    Phase,
    allows,
    first_life,
    has_runner,
    phase_of,
    reason_of,
    step,
)
from shadowclone_hub.clones.states.transitions import MOST_RESUMES

__all__ = [
    "AFTER_FALSE_START",
    "MOST_RESCUES",
    "MOST_RESUMES",
    "Answered",
    "Archived",
    "Began",
    "Effect",
    "Ending",
    "Event",
    "Followed",
    "JobAsked",
    "Launched",
    "Noticed",
    "OpenedInteractively",
    "Phase",
    "QuestionOpened",
    "ResumeDue",
    "RunEnded",
    "RunnerGone",
    "Sent",
    "SourceLost",
    "SourceReady",
    "Stopped",
    "Suspended",
    "allows",
    "first_life",
    "has_runner",
    "phase_of",
    "reason_of",
    "step",
]
