"""A machine with made-up clones in every state."""

import base64
import io
from datetime import timedelta

import attrs
from PIL import Image, ImageDraw

from shadowclone_hub.base.clock import utc_now
from shadowclone_hub.model.calls import Get
from shadowclone_hub.model.changes import ChangedFile, ChangeLists, IgnoredPath, ListedCommit
from shadowclone_hub.model.results import (
    UNFINISHED,
    Base,
    Changes,
    Check,
    Detail,
    Details,
    Message,
    Picture,
    Question,
    Quota,
    Step,
    Usage,
)
from tests.support.machine import FakeMachine

# A width, a theme and a text size in percent.
LOOKS = [(320, "light", 200), (320, "dark", 100), (390, "light", 100), (430, "dark", 200)]
DIFF = """\
diff --git a/src/cart/total.ts b/src/cart/total.ts
index 83db48f..bf269f4 100644
--- a/src/cart/total.ts
+++ b/src/cart/total.ts
@@ -8,7 +8,8 @@ export function total(cart: Cart) {
   const items = cart.items;
-  let sum = 0;
-  for (const i of items) sum += i.price;
+  const cents = items.map(toCents);
+  const sum = cents.reduce(add, 0);
   const tax = taxFor(cart.country);
-  return sum * (1 + tax);
+  return Math.round(sum * (1 + tax));
 }
diff --git a/src/cart/total.test.ts b/src/cart/total.test.ts
new file mode 100644
--- /dev/null
+++ b/src/cart/total.test.ts
@@ -0,0 +1,3 @@
+test("adds in cents", () => {
+  expect(total(cartOf(0.1, 0.2))).toBe(30);
+});
"""
CHANGES = ChangeLists(
    commits=(ListedCommit(commit="3f9c2ab", subject="Add prices in cents"),),
    files=(
        ChangedFile(path="src/cart/total.ts", status="modified", added=3, removed=3),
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
        self.pages = {"diff": DIFF, "file": "Folder .:\n  src/\n  README.md\n"}
        self.pages["log"] = "09:41:02 run: npm test\n    42 passed\n09:41:20 said: Done.\n"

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
        detail = Detail(clone=self._clone(call.id), details=self.details.get(call.id, Details()))
        if call.path and call.path.endswith(".png"):
            picture = Picture("image/png", 600, 360, base64.b64encode(png()).decode())
            return attrs.evolve(detail, image=picture)
        if call.view == "changes":
            return attrs.evolve(detail, text="Words that the board does not read", lists=self.lists)
        return attrs.evolve(detail, text=self.pages.get(call.view))


def asking(kind, text, id="q000001", options=()):
    return {
        "state": "waiting",
        "questions": [Question(id=id, kind=kind, text=text, options=options)],
    }


def a_busy_day():
    def in_hours(hours):
        return utc_now() + timedelta(hours=hours)

    machine = StagedMachine(
        quota=[Quota("claude", 38, in_hours(3)), Quota("codex", 81, in_hours(1))]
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
        report="Prices were added as floats, so 0.1 + 0.2 lost a cent. They are now added in cents "
        "and rounded once, after tax. A new test covers it.",
        check=Check(passed=True, commit="3f9c2ab"),
        base=Base(ref="main", commit="91d07ce"),
        behind=2,
        messages=(Message(text="Add a test too.", by="Claude", delivered=True),),
    )
    changed = {"state": "done", "changes": Changes(2, 6, 3), "checked": "passed"}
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
        entry["checked"] = "passed" if passed else "failed"
        state = "done" if passed else "failed"
        machine.stage(f"race000{rank}", "Speed up the search", 50, details, state=state, **entry)
    return machine


def add_the_harder_cases(machine):
    machine.stage("m2b8r4ty", "Keep sessions in Postgres", 3, **asking("plan", PLAN, "q000002"))
    question = asking("question", "Which currency is the default?", "q000003", ["Euro", "Dollar"])
    machine.stage("w9e3j7ux", "Show prices in local currency", 4, **question)
    limited = {"state": "limited", "resume_at": utc_now() + timedelta(hours=2)}
    reason = "Claude Code is at its usage limit."
    machine.stage("h4s6a1vd", "Translate the help pages", 30, reason=reason, **limited)
