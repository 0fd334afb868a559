"""The demo does all that its guide says, and leaves nothing behind."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.commands import Phone
from tests.support.owner import Running, command_line
from tests.support.programs import program
from tests.support.sign_in import connect, sign_in
from tests.support.waiting import until

pytestmark = [pytest.mark.programs, pytest.mark.slow]


@pytest.fixture
def demo(tmp_path):
    program("bwrap")
    with (tmp_path / "demo.out").open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "demo", "--quick"],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    running = Running(process, tmp_path / "demo.out")
    yield running
    running.end()


def test_a_tour_of_the_demo(demo):
    url, code = demo.wait_for(r"(http://\S+)/board .* code (\S+)").groups()
    folder = Path(demo.wait_for(r"(\S+)/bin/hub")[1])
    with connect(url) as http:
        phone = Phone(sign_in(http, code))
        until(lambda: len(phone.call("list")["clones"]) == 7, "the review to start")
        clones = phone.call("list")["clones"]
        ids = {re.match(r"(Add )?\w+", clone["title"])[0]: clone["id"] for clone in clones}

        answers = {"Count": "allow", "Write": "30 days", "Add a": "approve"}
        for name, text in answers.items():
            [question] = phone.reaches(ids[name], "waiting")["questions"]
            phone.call("answer", id=ids[name], question=question["id"], text=text)
        for name in answers:
            assert phone.reaches(ids[name], "done")["changes"]["files"] == 1
        assert "dark theme" in phone.clone(ids["Add a"])["report"]
        assert "cart.py" in phone.reaches(ids["Where"], "done")["report"]

        discounts = ids["Add discount"]
        assert phone.reaches(discounts, "failed")["checked"] == "failed"
        phone.call("send", id=discounts, text="Go on")
        assert phone.reaches(discounts, "done")["checked"] == "passed"
        phone.call("undo", id=discounts)
        phone.reaches(discounts, "failed")

        fix = ids["Fix"]
        picture = phone.client.call(
            "shadowclone_sessions",
            operation="get",
            id=fix,
            view="file",
            path=".shadowclone-reports/orders.png",
        )
        assert "image" in [part["type"] for part in picture["content"]]
        phone.call("send", id=fix, comments=phone.reaches(ids["Review"], "done")["findings"])
        assert phone.reaches(fix, "done")["changes"]["files"] == 3
        phone.call("run", id=fix, command="grep -c 'From the review' cart.py")
        assert phone.reaches(fix, "done")["run"]["exit"] == 0
        phone.call("publish", id=fix)
        phone.call("merge", id=fix)
        until(lambda: phone.clone(fix, wait=5)["merged"], "the merge")

        own = phone.start("Sell coffee too; `exit 1`", repository="shop")
        assert phone.reaches(own, "done")["checked"] == "passed"
        phone.call("preview", id=own)
        until(lambda: phone.clone(own)["preview"]["state"] == "running", "the preview")

    assert demo.end(signal.SIGINT) == 0
    assert not folder.exists()
    until(lambda: not any(str(folder) in command_line(each) for each in psutil.process_iter()))
