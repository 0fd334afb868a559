"""A hub whose own machine runs real clones and previews, and a browser as far as HTTP goes."""

import contextlib
import sys
from pathlib import Path
from urllib.parse import urlsplit

from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.clock import utc_now
from tests.support.clock import FakeClock
from tests.support.commands import Phone
from tests.support.hub import ServedHub
from tests.support.own_node import OwnNode
from tests.support.owner import Owner, command_line
from tests.support.puppet import set_up_puppet
from tests.support.sign_in import connect
from tests.support.waiting import until

PYTHON = Path(sys.executable).resolve()
READABLE = () if sys.base_prefix == "/usr" else (str(Path(sys.base_prefix).resolve()),)
APP_SOURCE = (Path(__file__).parents[1] / "previews" / "sample_app.py").read_text()
APP_FILES = {"sample_app.py": APP_SOURCE, "index.html": "<h1>The sample</h1>", "note.txt": "first"}
APP_COMMAND = f"{PYTHON} -IS sample_app.py"


class Caller(Phone):
    """A signed-in client that asks for previews."""

    def finish(self, task="say: Done.", **arguments):
        return self.until_done(self.start(task, **arguments))

    def edit(self, id, command):
        self.call("send", id=id, text=f"run: {command}")
        self.until_done(id)

    def until_done(self, id):
        return self.reaches(id, "done")["id"]

    def preview_becomes(self, id, state):
        """Wait until `get` gives the clone's preview this state, and return that preview."""

        def reached():
            preview = self.call("get", id=id)["clone"]["preview"]
            assert preview["state"] not in {"failed"} - {state}, preview
            return preview["state"] == state and preview

        return until(reached, f"the preview to be {state}")

    def url_of_running(self, id):
        url = self.call("preview", id=id)["url"]
        self.preview_becomes(id, "running")
        return url


class Desk:
    """One machine with a hub in this process, a puppet agent and the sample app."""

    def __init__(self, owner):
        self.owner = owner
        set_up_puppet(owner)
        self.node = OwnNode(owner)
        self.clock = self.node.clock = FakeClock(utc_now())
        self.node.repository = owner.repository(files=APP_FILES)
        self.register()
        self.hub = ServedHub(owner.home, machine=self.node.node, clock=self.clock)

    def register(self, **options):
        usual = {"mode": Mode.SANDBOXED, "preview": APP_COMMAND, "readable": READABLE}
        self.node.register(**usual | options)

    def pass_time(self, **amount):
        self.clock.advance(**amount)
        self.node.db.notifier.notify()


@contextlib.contextmanager
def open_desk(folder):
    with contextlib.closing(Owner(folder)) as owner:
        desk = Desk(owner)
        with desk.hub:
            desk.phone = Caller(desk.hub.sign_in())
            yield desk


@contextlib.contextmanager
def desk_with_preview(folder):
    """A desk with one ended clone, `id`, whose preview runs."""
    with open_desk(folder) as desk:
        desk.id = desk.phone.finish()
        desk.phone.url_of_running(desk.id)
        yield desk


def browser_for(url, **options):
    """An HTTP client with no cookie, at the origin of a preview's URL."""
    return connect("{}://{}".format(*urlsplit(url)), **options)


def post_ticket(browser, url, **options):
    parts = urlsplit(url)
    return browser.post(parts.path, data={"ticket": parts.fragment}, **options)


def enter(url, **options):
    """A browser that has spent the URL's ticket."""
    browser = browser_for(url, **options)
    answer = post_ticket(browser, url)
    assert answer.status_code == 303, answer.text
    return browser


def notice_of(answer):
    """The code of the page that the hub gave in the app's place, or None for the app's own."""
    return answer.headers.get("Shadowclone-Preview")


def preview_processes(owner):
    """The command lines of all that this owner's previews run, their own processes included."""
    words = ("sample_app.py", "node.previews", "shadowclone-originals", "sleep 1000")
    return [line for line in map(command_line, owner.processes()) if any(w in line for w in words)]
