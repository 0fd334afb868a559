"""Members as plain processes, as a cluster would start and end them."""

from concurrent.futures import ThreadPoolExecutor

from shadowclone_hub.link.link_file import read_link_file
from tests.support.puppet import HOLD


def test_three_replicas_join_with_one_secret_and_share_the_starts(pool):
    pool.until_online(*[pool.link(pool.pod(f"pods-{number}")) for number in range(3)])

    with ThreadPoolExecutor(6) as threads:
        starts = threads.map(lambda n: pool.write("start", task=f"{HOLD} # {n}"), range(6))
        nodes = sorted(started["clone"]["node"] for started in starts)

    assert nodes == ["pods-0", "pods-0", "pods-1", "pods-1", "pods-2", "pods-2"]


def test_rule_11_a_members_clone_reads_neither_the_secret_nor_the_token(pool):
    pod = pool.pod("pods-0")
    pool.until_online(pool.link(pod))

    task = f"run: cat /proc/*/environ {pod.home.link_file} > seen"
    id = pool.write("start", task=task)["clone"]["id"]
    pool.read("get", id=id, wait=50)

    seen = (pod.home.workspace(id) / "seen").read_text()
    assert "PATH=" in seen
    assert pool.secret not in seen
    assert read_link_file(pod.home).token.reveal() not in seen


def test_a_fresh_volume_replaces_its_namesake_and_gets_no_earlier_start(pool):
    old = pool.link(pool.pod("pods-0"))
    pool.until_online(old)
    start = {"task": "say: Hello", "node": "pods", "request_id": "once"}
    assert pool.write("start", **start)["clone"]["mode"] == "sandboxed"

    new = pool.link(pool.pod("pods-0"))
    new.wait_for("has a member of this name online")
    old.process.kill()
    pool.until_online(new)

    assert pool.write("start", **start)["error"]["code"] == "not_found"
    assert pool.read("list")["clones"] == []
