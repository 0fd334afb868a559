"""A machine with made-up clones in every state."""

import base64
import io
from datetime import timedelta

import attrs
from PIL import Image, ImageDraw

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.clones.answers import PERMISSION_OPTIONS
from shadowclone_hub.model.calls import Get
from shadowclone_hub.model.changes import (
    ChangedFile,
    ChangeLists,
    FolderEntry,
    IgnoredPath,
    ListedCommit,
)
from shadowclone_hub.model.ci import Ci
from shadowclone_hub.model.findings import Finding
from shadowclone_hub.model.results import (
    UNFINISHED,
    Base,
    Changes,
    Check,
    CloneWarning,
    Detail,
    Details,
    Message,
    Picture,
    Question,
    Quota,
    SessionDetail,
    Step,
    TurnSummary,
    Usage,
)
from shadowclone_hub.model.runs import LastRun
from shadowclone_hub.model.schedules import ScheduleInfo
from shadowclone_hub.model.sessions import SessionMessage
from tests.support.machine import FakeMachine

PATCHES = {
    "src/cart/total.ts": """\
@@ -8,9 +8,10 @@ export function total(cart: Cart) {
   const items = cart.items;
-  let sum = 0;
-  for (const i of items) sum += i.price;
+  // Floats lose a cent.
+  const cents = items.map(toCents);
+  const sum = cents.reduce(add, 0);
   const tax = taxFor(cart.country);
-  return sum * (1 + tax);
+  return Math.round(sum * (1 + tax));
 }
""",
    "src/cart/total.test.ts": """\
@@ -0,0 +1,3 @@
+test("adds in cents", () => {
+  expect(total(cartOf(0.1, 0.2))).toBe(30);
+});
""",
}
REPORT = """\
Prices are now added in cents, and rounded once.

They were added as floats, so `0.1 + 0.2` lost a cent.

- **Totals** round after tax.
- A new test covers it, as [the guide](https://money.example/cents) advises.

| Cart | Before | After |
| --- | --- | --- |
| 0.10 + 0.20 | 0.31 | 0.30 |
"""
CHANGES = ChangeLists(
    commits=(ListedCommit(commit="3f9c2ab", subject="Add prices in cents"),),
    files=(
        ChangedFile(path="src/cart/total.ts", status="modified", added=4, removed=3),
        ChangedFile(
            path="package-lock.json", status="modified", added=212, removed=40, generated=True
        ),
        ChangedFile(path="src/cart/total.test.ts", status="added", added=3, removed=0),
    ),
    ignored=(IgnoredPath(path="reports/cart.png"),),
)
PLAN = """\
1. Add a `sessions` table, with an index on the user.
2. Write each new session to both stores for a week.
3. Read from Postgres, and fall back to Redis.
4. Remove the Redis client and its settings.

The tests of sign-in and sign-out run after each step. No user is signed out, since both stores \
hold every session until the last step, which is a commit of its own and easy to revert."""

SESSION = "0b9f6c1e-52d4-4c7a-9a55-3e1d2f8a7b60"
SAID_AT_THE_DESK = (
    SessionMessage(by="owner", text="Split the address into street and town."),
    SessionMessage(by="agent", text="Both are filled from `address`. Shall I drop the old column?"),
)


def png(width=600, height=360):
    picture = Image.new("RGB", (width, height), "#f4f3f8")
    file = io.BytesIO()
    for number, share in enumerate((0.3, 0.5, 0.4, 0.7, 0.85)):
        left = width * (0.08 + 0.18 * number)
        bar = (left, height * (1 - share), left + width * 0.12, height)
        ImageDraw.Draw(picture).rectangle(bar, "#5342d6")
    picture.save(file, "PNG")
    return file.getvalue()


class StagedMachine(FakeMachine):
    def __init__(self, **status):
        super().__init__(name="desk", clock=utc_now)
        self.set_status(**status)
        self.details = {}
        self.lists = CHANGES
        self.patches = PATCHES
        self.entries = (
            FolderEntry(name="README.md", kind="file"),
            FolderEntry(name="src", kind="folder"),
        )
        self.text = "09:41:02 run: npm test\n    42 passed\n09:41:20 said: Done.\n"
        ended = {"agent": "claude", "commit": "3f9c2ab", "ended_at": utc_now()}
        self.turns = (
            TurnSummary(
                number=1, report="Prices are now added in cents.", checked="failed", **ended
            ),
            TurnSummary(number=2, report="Added a test of `total`.", checked="passed", **ended),
        )

    def set_status(self, **fields):
        self._report = attrs.evolve(
            self._report, status=attrs.evolve(self._report.status, **fields)
        )

    def put(self, id=None, **fields):
        """Unless `actions` is given, the clone gets those of a repository that may publish."""
        clone = super().put(id, **fields)
        if "actions" in fields:
            return clone
        has_ended = clone.state not in UNFINISHED
        applies = {
            "answer": clone.questions,
            "send": True,
            "stop": not has_ended or clone.resume_at,
            "publish": has_ended and clone.changes,
            **dict.fromkeys(("merge", "preview"), clone.checked == "passed"),
            **dict.fromkeys(("run", "undo"), has_ended),
            "archive": has_ended and not clone.archived,
        }
        actions = [operation for operation in applies if applies[operation]]
        return super().put(clone.id, updated_at=clone.updated_at, actions=actions)

    def stage(self, id, title, minutes_ago=0, details=None, **fields):
        self.details[id] = details or Details()
        at = utc_now() - timedelta(minutes=minutes_ago)
        usual = {"repository": "acme/shop", "mode": "sandboxed", "branch": f"shadowclone/{id}"}
        return self.put(id, title=title, updated_at=at, **usual | fields)

    async def call(self, call, by):
        if not isinstance(call, Get):
            return await super().call(call, by)
        if call.id == SESSION:
            return SessionDetail(session=self.sessions[0], messages=SAID_AT_THE_DESK)
        detail = Detail(clone=self._clone(call.id), details=self.details.get(call.id, Details()))
        if call.path and call.path.endswith(".png"):
            picture = Picture("image/png", 600, 360, base64.b64encode(png()).decode())
            return attrs.evolve(detail, image=picture)
        if call.view == "changes":
            return attrs.evolve(detail, text="Words that the board does not read", lists=self.lists)
        if call.view == "turns":
            return attrs.evolve(detail, text="", turns=self.turns)
        if call.view == "diff":
            return attrs.evolve(detail, text=self.patches.get(call.path, ""))
        if call.view == "file" and not call.path:
            return attrs.evolve(detail, text="", entries=self.entries)
        return attrs.evolve(detail, text="" if call.cursor else self.text, resume="log_1")


def asking(kind, text, id="q000001", options=(), multiple=False):
    options = PERMISSION_OPTIONS if kind == "permission" else options
    return {
        "state": "waiting",
        "questions": [Question(id=id, kind=kind, text=text, options=options, multiple=multiple)],
    }


def a_busy_day(machine):
    def in_hours(hours):
        return utc_now() + timedelta(hours=hours)

    machine.set_status(
        repositories=["acme/shop", "acme/docs"],
        agents=["claude", "codex", "opencode"],
        quota=[Quota("claude", 38, in_hours(3)), Quota("codex", 81, in_hours(1))],
    )
    command = "npm install stripe@18 && npm run migrate"
    machine.stage(
        "k3v9x2ma", "Move checkout to the new Stripe API", **asking("permission", command)
    )
    steps = [
        "Find each colour",
        "Add the tokens",
        "Follow the system",
        "Update the snapshots",
        "Test",
    ]
    progress = [Step(text, number < 3) for number, text in enumerate(steps)]
    machine.stage("p7d2w8qe", "Add a dark theme", details=Details(progress=progress), agent="codex")
    done = Details(
        task="The cart's total is sometimes a cent off. Find out why and fix it.",
        report=REPORT,
        ci=Ci(state="passed"),
        published=True,
        check=Check(passed=True, commit="3f9c2ab"),
        base=Base(ref="main", commit="91d07ce"),
        behind=2,
        messages=(Message(text="Add a test too.", by="Claude", delivered=True),),
    )
    changed = {"state": "done", "changes": Changes(3, 219, 43), "checked": "passed"}
    changed["outcome"] = REPORT.splitlines()[0]
    changed["pull_request"] = "https://github.example/acme/shop/pull/128"
    changed["actions"] = ["send", "preview", "merge", "run", "undo", "archive"]
    changed["usage"] = Usage(input_tokens=48_200, output_tokens=3100, cost_usd=0.21)
    machine.stage("t5n1c6hz", "Fix the cart's rounding", 12, done, **changed)
    for rank, (agent, changes, passed, report) in enumerate(
        [
            ("codex", Changes(2, 14, 9), True, "One query now loads all the prices of a page."),
            ("claude", Changes(5, 88, 31), True, "Added an index and a cache of popular searches."),
            ("opencode", Changes(3, 40, 2), False, "Moved the search into a worker."),
        ],
        start=1,
    ):
        details = Details(report=report, check=Check(passed=passed, commit="1", output="2 failed"))
        entry = {"agent": agent, "changes": changes, "group": "g8r2race", "rank": rank}
        entry["outcome"] = report
        entry["checked"] = "passed" if passed else "failed"
        state = "done" if passed else "failed"
        machine.stage(f"race000{rank}", "Speed up the search", 50, details, state=state, **entry)


def add_the_harder_cases(machine):
    machine.stage("m2b8r4ty", "Keep sessions in Postgres", 3, **asking("plan", PLAN, "q000002"))
    question = asking("question", "Which currencies?", "q000003", ["Euro", "Dollar", "Yen"], True)
    machine.stage("w9e3j7ux", "Show prices in local currency", 4, **question)
    limited = {"state": "limited", "resume_at": utc_now() + timedelta(hours=2)}
    reason = "Claude Code is at its usage limit."
    machine.stage("h4s6a1vd", "Translate the help pages", 30, reason=reason, **limited)
    findings = (
        Finding(path="src/cart/total.ts", line=11, severity="high", text="An empty cart throws."),
        Finding(path="README.md", severity="low", text="It still says that `price` is in dollars."),
    )
    review = Details(
        findings=findings, from_="t5n1c6hz", report="The fix is right, but for one case."
    )
    machine.stage("r3v1e7ws", "Review of the rounding", 8, review, state="done", kind="review")
    output = "FAIL src/tax.test.ts\n  expected 1900, received 1899\n1 failed, 41 passed"
    failed = Details(
        check=Check(passed=False, commit="1", output=output),
        state_reason="The check failed. `send` it what to try.",
        ci=Ci(state="failed", failing=["lint", "test (22)"]),
        run=LastRun(command="npm run lint", exit=0, output="No problems."),
    )
    conflicts = CloneWarning("conflicts", "Its work conflicts with main, in src/tax.ts.")
    fields = {
        "state": "failed",
        "checked": "failed",
        "changes": Changes(1, 9, 2),
        "warnings": [conflicts],
    }
    machine.stage("f4i1e2dx", "Add the reduced VAT rate", 20, failed, **fields)


def add_a_night(machine):
    """Schedules in each state, and sessions at the desk."""
    usual = {"repository": "acme/shop", "timezone": "Europe/Berlin", "by": "Claude"}
    usual["next_at"] = utc_now() + timedelta(hours=19)
    schedules = [
        {"title": "Update the dependencies", "when": "0 3 * * 1-5", "last_clone": "t5n1c6hz"},
        {"title": "Mend flaky tests", "when": "30 */6 * * *", "held_up": "quota"},
        {"title": "Sum up new issues", "when": "0 7 * * *", "paused": "revoked", "next_at": None},
    ]
    machine.set_status(
        schedules=[
            ScheduleInfo(id=f"sched000{number}", **usual | fields)
            for number, fields in enumerate(schedules)
        ]
    )
    machine.add_session(SESSION, title="Split the address", node="desk", state="waiting")
    machine.add_session(SESSION.replace("0b", "1c"), title="Tidy the imports", state="closed")
