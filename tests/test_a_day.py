"""Whole stories through the two tools alone, with the real agents on joined nodes."""

import base64
import io
import time

import attrs
import pytest
from PIL import Image

from shadowclone_hub.base.schema import open_clones_database
from shadowclone_hub.clones.states import Followed
from shadowclone_hub.clones.store import Store
from shadowclone_hub.node.triggers.following import LOOK_EVERY
from tests.agents.claude.harness import error, unified, write_plan
from tests.support.agents import set_up_agent
from tests.support.commands import Phone, join
from tests.support.github import FakeGitHub
from tests.support.model import Run, Say, Use
from tests.support.programs import program
from tests.support.waiting import until

pytestmark = pytest.mark.programs


def let_a_minute_pass(node, id):
    with open_clones_database(node.home) as db, db.transaction():
        following = Store(db).clone(id).life.following
        earlier = attrs.evolve(following, looked_at=following.looked_at - LOOK_EVERY)
        Store(db).apply(id, Followed(earlier))


def answer(phone, clone, text, state):
    phone.call("answer", id=clone["id"], question=clone["questions"][0]["id"], text=text)
    return phone.reaches(clone["id"], state)


def test_a_day_from_a_question_to_an_archived_clone(new_owner, model):
    program("bwrap")
    own_node = new_owner("desk")
    laptop = new_owner("laptop")
    drawn = io.BytesIO()
    Image.new("RGB", (390, 844), "teal").save(drawn, "PNG")
    files = {"app.txt": "broken\n", ".gitignore": "shots/\n", "page.png": drawn.getvalue()}
    project = laptop.repository(files=files)
    set_up_agent(laptop, "claude", model)
    hub = own_node.serve()
    url = own_node.url
    join(laptop, "laptop", own_node, url)
    with FakeGitHub(laptop, project) as github, Phone.of(own_node, url) as phone:
        github.sign_in_gh()
        options = ("--mode", "sandboxed", "--check", "grep fixed app.txt", "--publish", "--follow")
        laptop.set_up("repo", "add", project, "--name", "project", *options)
        link = laptop.spawn("link")
        phone.wait_for_node("laptop")

        reading = model.script(Run("cat app.txt"), Say("It holds the word broken."))
        asked = phone.start(f"What does app.txt hold? Change nothing. {reading}", kind="question")
        clone = phone.reaches(asked, "done")
        assert clone["node"] == "laptop"
        assert clone["report"] == "It holds the word broken."
        assert clone["branch"] is None
        assert clone["check"] is None

        propose = Use("ExitPlanMode", {})
        planning = model.script(write_plan("Delete it."), propose)
        id = phone.start(f"Make the app work again. {planning}", kind="plan", title="Fix the app")
        clone = phone.reaches(id, "waiting")
        work = Run(
            "echo fixed > app.txt && git commit -qam Fix && mkdir shots && cp page.png shots"
        )
        revised = model.script(write_plan("Fix it."), propose, work, Say("See shots/page.png."))
        clone = answer(phone, clone, f"Keep the file. {revised}", "waiting")
        assert [(q["kind"], q["text"]) for q in clone["questions"]] == [("plan", "Fix it.")]
        clone = answer(phone, clone, "approve", "done")
        assert clone["check"]["passed"] is True
        assert clone["changes"]["files"] == 1

        assert "shots/" in phone.call("get", id=id, view="changes")["text"]
        shot = {"operation": "get", "id": id, "view": "file", "path": "shots/page.png"}
        content = phone.client.call("shadowclone_sessions", **shot)["content"]
        [image] = [part["data"] for part in content if part["type"] == "image"]
        assert Image.open(io.BytesIO(base64.b64decode(image))).size == (390, 844)

        laptop.commit(project, {"app.txt": "renamed\n", "theirs.txt": "1\n"})
        laptop.git(project, "push", "-q", "origin", "main")
        assert phone.clone(id)["behind"] == 1
        resolving = model.script(Run("echo fixed, renamed > app.txt; git commit -qam Merge"))
        phone.call("send", id=id, base="main", text=f"Keep both. {resolving}")
        assert phone.reaches(id, "done")["behind"] == 0
        assert "conflict:\\n- app.txt" in model.heard
        diff = phone.call("get", id=id, view="diff")["text"]
        assert "+fixed, renamed" in diff
        assert "theirs.txt" not in diff

        published = phone.call("publish", id=id)["clone"]
        [draft] = github.pull_requests
        assert published["pull_request"].endswith(f"/pull/{draft['number']}")
        failing = github.head_of(draft)
        fixing = model.script(Run("touch CHANGES"), Say("Added."))
        github.run_ci(draft, log=f"CHANGES is missing. {fixing}")
        let_a_minute_pass(laptop, id)
        until(lambda: github.head_of(draft) != failing, "the fix to be published")
        assert "CHANGES" in github.git("ls-tree", "--name-only", github.head_of(draft))

        github.run_ci(draft, passed=True)
        github.merge(draft)
        until(lambda: phone.clone(id)["merged"], "the merge to show")
        for each in (asked, id):
            assert phone.call("archive", id=each)["clone"]["archived"]
        assert phone.call("list")["clones"] == []
        until(lambda: not any(laptop.home.work.iterdir()), "the workspaces to be removed")
    assert "Traceback" not in hub.output + link.output


def test_codex_finishes_what_claude_code_began_and_each_conversation_moves(new_owner, model):
    own_node = new_owner("desk")
    laptop = new_owner("laptop")
    projects = {own_node: own_node.repository(), laptop: laptop.user_home / "project"}
    laptop.git(laptop.user_home, "clone", "-q", projects[own_node])
    for owner, project in projects.items():
        set_up_agent(owner, "claude", model), set_up_agent(owner, "codex", model)
        # Only a subscription has a usage limit.
        owner.env["CLAUDE_CODE_OAUTH_TOKEN"] = owner.env.pop("ANTHROPIC_API_KEY")
        owner.set_up("repo", "add", project, "--mode", "unrestricted", "--fallback", "codex")
    own_node.serve()
    join(laptop, "laptop", own_node, url := own_node.url)
    laptop.spawn("link")

    with Phone.of(own_node, url) as phone:
        phone.wait_for_node("laptop")
        facts = {"status": "rejected", "reset": int(time.time()) + 3600}
        limit = error(429, "rate_limit_error", "Too much", unified(facts), once=True)
        steps = [
            Run("echo 1 > half"),
            limit,
            Run("cp half whole; echo seen-by-$((6*7))"),
            Say("Whole."),
        ]
        handed = phone.reaches(phone.start(f"Paint it. {model.script(*steps)}"), "done")
        assert handed["agent"] == "codex"
        assert handed["report"] == "Whole."
        assert own_node.git(projects[own_node], "show", f"{handed['branch']}:whole") == "1"
        assert "input" in model.requests[-1]
        assert "Paint it." in model.heard
        assert "half" in model.heard

        steps = [Run("touch whole; echo seen-by-$((6*7))"), Say("Sanded.")]
        own = phone.reaches(phone.start(f"Sand it. {model.script(*steps)}"), "done")
        for source in (handed, own):
            task = f"Varnish it. {model.script(Run('cp whole there'))}"
            moved = phone.reaches(
                phone.start(task, node="laptop", **{"from": source["id"]}), "done"
            )
            assert moved["node"] == "laptop"
            assert moved["agent"] == source["agent"]
            assert "seen-by-42" in model.heard  # a tool's output, which no recap holds
            laptop.git(projects[laptop], "cat-file", "-e", f"{moved['branch']}:there")
