"""A task from its start to its merge, by the two tools alone, with real agents on a joined node."""

import json

import pytest

from tests.support.agents import set_up_agent
from tests.support.commands import Phone, join
from tests.support.github import FakeGitHub
from tests.support.model import Run, Say
from tests.support.programs import program
from tests.support.waiting import until

pytestmark = pytest.mark.programs


def test_a_task_is_tried_reviewed_undone_and_merged_and_the_next_builds_on_it(new_owner, model):
    program("bwrap")
    desk = new_owner("desk")
    laptop = new_owner("laptop")
    project = laptop.repository(files={"app.txt": "broken\n"})
    set_up_agent(laptop, "claude", model)
    set_up_agent(laptop, "codex", model)
    hub = desk.serve()
    join(laptop, "laptop", desk, desk.url)
    with FakeGitHub(laptop, project) as github, Phone.of(desk, desk.url) as phone:
        github.sign_in_gh()
        options = ("--mode", "sandboxed", "--check", "grep fixed app.txt", "--publish", "--merge")
        laptop.set_up("repo", "add", project, "--name", "project", *options)
        link = laptop.spawn("link")
        phone.wait_for_node("laptop")

        fixing = model.script(Run("echo fixed > app.txt; echo first-$((6*7))"), Say("Fixed it."))
        first = phone.reaches(phone.start(f"Fix the app. {fixing}", agent="claude"), "done")
        id = first["id"]
        assert first["node"] == "laptop"
        assert first["checked"] == "passed"
        assert {"run", "undo", "publish", "merge"} <= set(first["actions"])

        asked = len(model.requests)
        phone.call("run", id=id, command="cat app.txt; echo spoilt > app.txt; exit 3")
        tried = phone.reaches(id, "done")
        assert tried["run"]["output"] == "fixed\n"
        assert tried["run"]["exit"] == 3
        assert tried["checked"] == "passed"
        assert len(model.requests) == asked

        shouting = model.script(Run("echo fixed! > app.txt; echo second-$((6*7))"), Say("Louder."))
        finding = {"path": "app.txt", "line": 1, "severity": "low", "text": f"Shout. {shouting}"}
        verdict = Say(f"It is too quiet.\n\n```json\n{json.dumps([finding])}\n```")
        reading = model.script(Run("echo read-$(cat app.txt); touch notes.txt"), verdict)
        review = phone.reaches(phone.start(reading, kind="review", **{"from": id}), "done")
        assert review["agent"] == "codex"
        assert review["findings"] == [finding]
        assert review["branch"] is None
        assert "read-fixed" in model.heard
        assert "first-42" not in model.heard  # a tool's output, which only a conversation holds

        phone.call("send", id=id, comments=review["findings"])
        assert phone.reaches(id, "done")["report"] == "Louder."
        assert "> 1 | fixed" in model.heard
        assert laptop.git(project, "show", f"{first['branch']}:app.txt") == "fixed!"

        asked = len(model.requests)
        phone.call("undo", id=id)
        undone = phone.reaches(id, "done")
        assert undone["report"] == "Fixed it."
        assert undone["checked"] == "passed"
        assert laptop.git(project, "show", f"{first['branch']}:app.txt") == "fixed"
        assert len(model.requests) == asked

        noting = model.script(Run("touch CHANGES"), Say("Noted."))
        phone.call("send", id=id, text=f"Note it. {noting}")
        phone.reaches(id, "done")
        assert "first-42" in model.heard
        assert "second-42" not in model.heard

        phone.call("publish", id=id)
        [pull] = github.pull_requests
        assert "Louder." not in pull["body"]
        before = github.git("rev-parse", "main")
        github.run_ci(pull, log="The runner was lost.")
        assert "error" in phone.attempt("merge", id=id)
        assert phone.clone(id)["merge"]["state"] == "ci_failed"
        assert phone.clone(id)["ci"]["state"] == "failed"
        assert github.git("rev-parse", "main") == before

        github.run_ci(pull, passed=True)
        phone.call("merge", id=id)
        until(lambda: phone.clone(id)["merged"], "the merge to show")
        assert pull["merged"]
        assert github.git("ls-tree", "--name-only", "main").split() == ["CHANGES", "app.txt"]
        assert github.git("show", "main:app.txt") == "fixed"

        building = model.script(Run("cp app.txt copy.txt"), Say("Copied."))
        started = phone.call("start", task=f"Copy it. {building}")
        assert started["base"]["commit"] == github.git("rev-parse", "main")
        following = phone.reaches(started["clone"]["id"], "done")
        assert following["checked"] == "passed"
        assert following["changes"]["files"] == 1
        assert laptop.git(project, "show", f"{following['branch']}:copy.txt") == "fixed"
    assert "Traceback" not in hub.output + link.output
