"""What an owner does with a hub and a node, so that their homes hold one of everything."""

import base64
import json
from datetime import timedelta

from shadowclone_hub.base.clock import format_time, utc_now
from tests.support.commands import Phone, join
from tests.support.github import FakeGitHub
from tests.support.puppet import install_puppet
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

LISTINGS = (("clients",), ("nodes",), ("repo", "list"), ("agent", "list"), ("status",))
FINDING = {"path": "a", "line": 1, "severity": "low", "text": "Say more."}
SERVER = "python3 -m http.server --bind 127.0.0.1"


def _raw(**update):
    """A line of a task, for which the puppet sends this update."""
    message = {"jsonrpc": "2.0", "method": "session/update", "params": {"update": update}}
    return f"raw: {(json.dumps(message) + chr(10)).encode()!r}"


def _costing(usd):
    return _raw(sessionUpdate="usage_update", cost={"currency": "USD", "amount": usd})


def set_up(owner, name):
    install_puppet(owner)
    owner.env["APP_PASSWORD"] = "made-up-password"
    owner.run("agent", "add", "puppet", "--allow-host", "model.example", "--", "puppet")
    for key, value in {"name": name, "max-clones": 3, "daily-usd": 20}.items():
        owner.run("config", "set", key, value)
    project = owner.repository(files={".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    (project / ".env").write_text("DB_PASSWORD=made-up-too\n")
    owner.run(
        *("repo", "add", project, "--mode", "ask", "--check", "test ! -e bad"),
        *("--base", "main", "--merge", "--env", "APP_PASSWORD", "--remember-command", "true"),
    )


class Life:
    def __init__(self, owner, phone):
        self.owner, self.phone = owner, phone
        self.ids = {}

    def start(self, name, task, state="done", **arguments):
        arguments = {"node": "desk", "repository": "project", "request_id": task[:200]} | arguments
        self.ids[name] = self.phone.start(task, **arguments)
        return self.phone.reaches(self.ids[name], state)

    def write(self, operation, name, /, **arguments):
        self.phone.call(operation, id=self.ids[name], **arguments)
        return self.phone.reaches(self.ids[name], "done")

    def ask_for_work(self):
        self.start("merged", "run: echo merged > m\nsay: To be merged.")
        assert self.write("merge", "merged")["merged"]

        self.start("done", f"run: echo é > a\n{_costing(0.25)}\nsay: I wrote it.")
        self.write("send", "done", text="say: Thanks.", title="Write a")
        self.write("run", "done")
        self.start("undone", "run: echo one > turns\nsay: One.")
        comment = {"path": "turns", "line": 1, "text": "One is too few."}
        self.write("send", "undone", text="run: echo two >> turns\nsay: Two.", comments=[comment])
        self.write("undo", "undone")
        verdict = {"type": "text", "text": f"Fine.\n\n```json\n{json.dumps([FINDING])}\n```"}
        reviewing = _raw(sessionUpdate="agent_message_chunk", content=verdict)
        self.start("review", reviewing, kind="review", **{"from": self.ids["done"]})

        self.start("failed", "fail: The sky fell", "failed")
        self.start("failed check", "run: touch bad", "failed")
        self.start("no change", "say: Which file?")
        data = base64.b64encode(b"A note.").decode()
        self.write("attach", "no change", name="note.txt", data=data, size=7)
        reporting = "run: mkdir -p .shadowclone-reports; echo Kept > .shadowclone-reports/r.md"
        self.start("archived", reporting)
        self.write("archive", "archived")
        self.start("far", "say: Far away.", node="laptop")

    def leave_questions(self):
        self.start("plan", "say: First sand it.", "waiting", kind="plan", effort="high")
        plan = self.start("approved", "say: Paint it.", "waiting", kind="plan")
        self.write("answer", "approved", question=plan["questions"][0]["id"], text="approve")
        self.start("to publish", "ask: touch q", "waiting", repository="hosted", publish=True)
        asked = self.start("waiting", "ask: touch first\nask: touch second", "waiting")
        answer = {"question": asked["questions"][0]["id"], "text": "remember", "note": "Go on."}
        self.phone.call("answer", id=asked["id"], **answer)
        self.phone.reaches(asked["id"], "waiting")
        self.owner.run("config", "set", "park-minutes", 0.001)
        until(lambda: not self.owner.runners(), "them to be parked")
        self.owner.run("config", "set", "park-minutes", 30)

    def try_a_site(self):
        """Give a preview's URL, whose ticket is not spent."""
        site = self.owner.repository("site", {"Makefile": "test:\n\ttrue\n"})
        self.owner.run(
            *("repo", "add", site, "--mode", "sandboxed", "--setup", "true", "--reuse-setup"),
            *("--preview", f"{SERVER} $PORT", "--service", f"{SERVER} 5432"),
            *("--remember-host", "packages.example"),
        )
        id = self.start("site", "run: echo Hello > index.html", repository="site")["id"]
        self.write("run", "site", command="cat index.html; exit 3")
        url = self.phone.call("preview", id=id)["url"]
        until(lambda: self.phone.clone(id)["preview"]["state"] == "running", "the preview")
        return url

    def publish(self, github, path):
        github.sign_in_gh()
        self.owner.run("repo", "add", path, "--name", "hosted", "--mode", "ask", "--publish")
        id = self.start("published", "run: touch p", repository="hosted", publish=True)["id"]
        until(lambda: self.phone.clone(id)["pull_request"], "its pull request")
        github.run_ci(github.pull_requests[0], log="1 failed")
        until(lambda: self.phone.clone(id)["ci"]["state"] == "failed", "CI to show")

    def schedule(self, lost_phone):
        place = {"node": "desk", "repository": "project"}
        soon = format_time(utc_now() + timedelta(seconds=3))
        once = self.phone.call("schedule", when=soon, task="run: touch once", **place)["schedule"]

        def fired():
            clones = self.phone.call("list")["clones"]
            return [clone["id"] for clone in clones if clone["schedule"] == once["id"]]

        [self.ids["scheduled"]] = until(fired, "the schedule to fire")
        self.phone.reaches(self.ids["scheduled"], "done")
        yearly = {"when": "0 3 1 7 *", "timezone": "Europe/Berlin", **place}
        self.phone.call("schedule", task="run: touch yearly", **yearly)
        lost_phone.call("schedule", task="run: touch paused", **yearly)
        self.owner.run("clients", "revoke", lost_phone.client.id)
        until(lambda: any(each["paused"] for each in self.phone.call("list")["schedules"]))

    def make_a_pool(self):
        http = self.phone.client.http
        secret = self.owner.json_here("pair", "--pool", "pods", "--max", 2)["secret"]
        code = http.post("/nodes/code", json={"secret": secret, "name": "pods-0"}).json()["code"]
        member = http.post("/nodes/pair", json={"code": code, "name": "pods-0"}).json()
        return {"secret": secret, "member_token": member["token"]}

    def ask_to_discard(self):
        refused = self.phone.attempt("archive", id=self.ids["failed check"], discard=True)
        return refused["error"]["confirm"]

    def results(self):
        """What the tools say of it all, which a later release must say too."""
        call = self.phone.call
        here = {name: id for name, id in self.ids.items() if name != "far"}
        listed = call("list", since="1d")
        return {
            "details": [call("get", id=id, view="log") for id in self.ids.values()],
            "turns": {name: call("get", id=id, view="turns")["turns"] for name, id in here.items()},
            "schedules": listed["schedules"],
            "totals": listed["totals"],
        }


def live(owner, laptop):
    """Give the facts by which the two homes are tested."""
    set_up(owner, "desk")
    set_up(laptop, "laptop")
    hub = owner.serve()
    owner.run("allow", "anthropic", "loopback")
    join(laptop, "laptop", owner, owner.url)
    link = laptop.spawn("link")
    hosted = owner.repository("hosted")
    with connect(owner.url) as http, FakeGitHub(owner, hosted) as github:
        client = sign_in(http, owner.pairing_code(), client_name="The phone")
        life = Life(owner, Phone(client))
        life.phone.wait_for_node("laptop")
        life.ask_for_work()
        life.publish(github, hosted)
        life.leave_questions()
        life.schedule(Phone(sign_in(http, owner.pairing_code())))
        facts = {"preview_url": life.try_a_site(), "pool": life.make_a_pool()}
        facts["confirm"] = life.ask_to_discard()
        until(lambda: not owner.runners())
        link.end()
        hub.end()  # which ends the preview
        hub = owner.serve(port=None)
        facts |= life.results()
        hub.end()
    owner.run("notify", "--url", "https://ntfy.example.com/clones", "--token", "made-up", "--text")
    return {
        "at": format_time(utc_now()),
        "client": [client.id, client.access_token, client.refresh_token],
        "done": life.ids["done"],
        "ids": life.ids,
        "listings": {" ".join(command): owner.json(*command) for command in LISTINGS},
        **facts,
    }
