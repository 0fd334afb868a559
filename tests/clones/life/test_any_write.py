"""An odd write to an ended clone is clearly refused or done right, and loses no saved work."""

import random

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.model.arguments import ARGUMENTS
from shadowclone_hub.node.previews import operation as previewing
from tests.clones.life.test_any_call import ODDITIES
from tests.support.origin import Origin
from tests.support.texts import AWKWARD

SEED = 3
CALLS = 50
USUAL = {
    "merge": {},
    "publish": {},
    "undo": {},
    "run": {"command": "true"},
    "answer": {"question": "q1", "text": "allow"},
    "preview": {},
    "archive": {},
}
ODD = (*ODDITIES, *AWKWARD, "", "0" * 40, "x" * 5000, None, True, -1, 2**63, 0.5, ["a"], {})
REFUSALS = ("invalid", "not_found", "limit", "needs_confirm")


def any_write(chance, clone, *, may_merge):
    """Arguments that are right, or odd in one place. Only a harmless command reaches a shell."""
    operation = chance.choice([each for each in USUAL if may_merge or each != "merge"])
    commit = clone["commit"]
    plausible = {
        "commit": (None, commit, f" {commit[:7].upper()} ", commit[::-1], commit + "0", "HEAD"),
        "turn": (0, 1, 2, "2", 3),
        "command": ("true", "exit 3", "rm a", "echo 9 > a", "'", "\0", "x" * 5000, 7),
        "squash": (True, "false"),
        "discard": (True, "false"),
    }
    names = [each.name for each in ARGUMENTS[operation]]
    arguments = {"id": clone["id"], **USUAL[operation]}
    arguments |= {name: chance.choice(plausible[name]) for name in names if name in plausible}
    if (name := chance.choice(names)) != "command" and chance.random() < 0.6:
        arguments[name] = chance.choice(ODD)
    return operation, arguments


def test_any_write_to_an_ended_clone(own_node, monkeypatch):
    own_node.node.upkeep.is_service = True  # so a preview is stored, though nothing runs it
    monkeypatch.setattr(previewing, "START_SECONDS", 0)
    own_node.register(mode=Mode.UNRESTRICTED, merge=True, publish=True, preview="true")
    origin = Origin(own_node)
    commits = [own_node.git("rev-parse", "main")]
    clone = own_node.finish("run: echo 1 > a")
    commits.append(clone["commit"])
    clone = own_node.resume(clone, "run: echo 2 > a")
    commits.append(clone["commit"])
    trees = [own_node.git("rev-parse", f"{commit}^{{tree}}") for commit in commits]
    branch = clone["branch"]

    def work():
        return own_node.git("rev-parse", f"{branch}^{{tree}}")

    chance = random.Random(SEED)
    done = set()
    for count in range(CALLS):
        # Merged work is refused most writes, so that comes late.
        call = any_write(chance, clone, may_merge=count > CALLS // 2)
        operation, arguments = call
        seen = clone["commit"]
        before = work()
        on_origin = origin.git("for-each-ref")

        result = own_node.attempt(operation, **arguments)

        clone = own_node.call("get", id=clone["id"], wait=50)["clone"]
        assert clone["state"] in ("done", "stopped"), call  # the latter when back at its start
        assert clone["commit"] == own_node.git("rev-parse", branch), call
        if error := result.get("error"):
            assert error["code"] in REFUSALS, (call, error)
            assert "\x1b" not in error["message"], call
            assert clone["commit"] == seen, call
            assert origin.git("for-each-ref") == on_origin, call
            continue
        if result["repeated"]:
            assert clone["commit"] == seen, call
            continue
        done.add(operation)
        assert seen.startswith(str(arguments.get("commit") or "").strip().lower()), call
        if operation == "undo":
            turn = str(arguments["turn"])
            assert work() in ([trees[int(turn)]] if turn.isdecimal() else trees), call
        else:
            assert work() == before, call
        if operation in ("merge", "publish"):
            target = "main" if operation == "merge" else branch
            assert origin.git("rev-parse", f"{target}^{{tree}}") == before, call
    assert done == USUAL.keys() - {"answer"}  # it has no question
    assert [own_node.git("show", f"{commit}:a") for commit in commits[1:]] == ["1", "2"]
