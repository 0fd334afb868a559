"""What a member does besides a plain clone: schedules, previews, and errands as it ends."""

import contextlib

from tests.support.owner import command_line
from tests.support.previews import APP_COMMAND, APP_FILES, Caller, enter
from tests.support.puppet import HOLD
from tests.support.waiting import until


def test_a_member_serves_a_preview_keeps_a_schedule_and_runs_no_command_twice(pool):
    pool.desk.commit(pool.origin, APP_FILES)
    pod = pool.pod("pods-0")
    config = pod.user_home / "node.toml"
    [python] = [line for line in config.read_text().splitlines() if line.startswith("readable")]
    config.write_text(f'{config.read_text()}preview = "{APP_COMMAND}"\n{python}\n')
    link = pool.link(pod)
    pool.until_online(link)
    assert "shadowclone-hub service" not in pod.set_up("status")

    made = pool.write("schedule", node="pods", when="0 3 1 1 *", task="say: Yearly")["schedule"]
    assert made["node"] == "pods-0"
    phone = Caller(pool.phone)
    id = phone.finish("run: touch work")
    with contextlib.closing(enter(phone.url_of_running(id))) as browser:
        assert "The sample" in browser.get("/").text

    pool.write("run", id=id, command=HOLD.removeprefix("run: "))
    until((pod.home.workspace(id) / "holding").exists)
    assert link.end() == 0
    pool.until_online(pool.link(pod))

    clone = pool.read("get", id=id, wait=50)["clone"]
    assert clone["state"] == "done"
    assert "cut_short" in {warning["code"] for warning in clone["warnings"]}
    [own] = pod.json_here("schedule", "list")["schedules"]
    assert own["id"] == made["id"]


def test_a_merge_that_its_members_end_cuts_short_lands_when_it_is_back(pool, tmp_path):
    pod = pool.pod("pods-0")
    config = pod.user_home / "node.toml"
    gate = tmp_path / "gate"
    gate.mkdir()
    # Only the merged work has both files, so only its check is held.
    check = f"while [ -e one -a -e two -a ! -e {gate}/open ]; do sleep 0.37; done"
    options = f'merge = true\ncheck = "{check}"\nreadable = ["{gate}"]\n'
    config.write_text(config.read_text() + options)
    link = pool.link(pod)
    pool.until_online(link)
    phone = Caller(pool.phone)
    started = [phone.start(f"run: touch {name}") for name in ("one", "two")]
    first, second = map(phone.until_done, started)
    phone.call("merge", id=first)
    pool.desk.spawn("clone", "merge", second)
    until(lambda: "sleep 0.37" in map(command_line, pod.processes()), "the merge's check")

    assert link.end() == 0
    assert [each["id"] for each in pool.read("list", state="queued")["clones"]] == [second]
    (gate / "open").touch()
    pool.until_online(pool.link(pod))

    assert pool.read("get", id=second, wait=50)["clone"]["merged"]
