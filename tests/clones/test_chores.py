"""`--setup` and `--check`."""

from tests.support.in_process import write_program
from tests.support.programs import program
from tests.support.puppet import prompts_of
from tests.support.waiting import until


def test_the_setup_runs_once_before_the_agent(desk):
    desk.register(setup="echo ready >> log")
    clone = desk.resume(desk.finish("run: echo working >> log"), "run: echo more >> log")
    assert desk.saved(clone, "log").split() == ["ready", "working", "more"]


def test_a_failed_setup_starts_no_agent_and_is_tried_again(desk):
    desk.register(setup="echo 'No compiler' >&2; exit 7")
    clone = desk.finish("run: touch ran", "failed")
    assert "exited with 7 (No compiler)" in clone["reason"]
    assert not prompts_of(desk.owner, clone["id"]).exists()
    desk.register(setup="true")
    assert "ran" in desk.saved_files(desk.resume(clone, "say: Again."))


def test_a_failure_goes_back_to_the_agent_which_mends_it(desk):
    desk.register(check="test -e mended || { echo 'run: touch mended'; exit 1; }")
    clone = desk.finish("say: All done!")
    assert clone["check"] == {
        "passed": True,
        "commit": desk.git("rev-parse", clone["branch"]),
        "output": "",
    }
    assert "mended" in desk.saved_files(clone)


def test_after_two_more_tries_the_clone_fails_whatever_it_claims(desk):
    desk.register(check="seq 100000; echo 'say: All done!'; exit 1")
    clone = desk.finish("say: All done!", "failed")
    assert len(prompts_of(desk.owner, clone["id"]).read_text().splitlines()) == 3
    assert (clone["report"], clone["check"]["passed"]) == ("All done!", False)
    assert clone["check"]["output"].endswith("100000\nsay: All done!\n")


def test_what_the_check_writes_is_not_taken_for_work(desk):
    desk.register(check="touch coverage; echo changed > a; rm README.md; sleep 1000 &")
    clone = desk.resume(desk.finish("run: echo 1 > a"), "say: Nothing more.")
    assert (desk.saved_files(clone), desk.saved(clone, "a")) == ({"README.md", "a"}, "1")
    assert not desk.running("sleep 1000")


def test_a_check_can_be_stopped_and_counts_towards_the_minutes(desk):
    desk.register(check="touch junk; echo spoiled > a; exec sleep 1000")
    id = desk.start("run: echo 1 > a")
    desk.wait_for_file(id, "junk")
    assert desk.clone(id)["activity"].startswith("$ touch junk")
    assert desk.call("stop", id=id)["clone"]["state"] == "stopped"
    assert not desk.running("sleep 1000")

    desk.call("send", id=id, text="say: Again.")
    until(lambda: desk.running("sleep 1000"))
    desk.configure(max_minutes=0.001)
    clone = desk.reaches(id, "failed")
    assert "max-minutes" in clone["reason"]
    assert (desk.saved_files(clone), desk.saved(clone, "a")) == ({"README.md", "a"}, "1")


def test_a_save_that_fails_once_is_no_way_around_the_check(desk):
    once = desk.owner.folder / "failed"
    script = f'case "$*" in *index-pack*) mkdir {once} && exit 1;; esac; exec {program("git")} "$@"'
    write_program(desk.owner, "git", script)
    desk.register(check="false")
    assert desk.saved(desk.finish("run: echo 1 > a", "failed"), "a") == "1"
