"""The setup's tries, and the caps of `check_changed`, each at its limit and past it."""

import contextlib

import pytest

from shadowclone_hub.agents.kind import Mode
from tests.support.probes import Site
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.warnings import codes, warning_text

SKIP = "echo @pytest.mark.skip >>"


def lines(name, mebibytes):
    return f"yes $(printf %01023d 0) | head -n {int(mebibytes * 1024)} > {name}"


def with_tests(own_node, count, check="true"):
    files = {f"tests/test_{n:03}.py": "def test_it(): pass\n" for n in range(count)}
    own_node.owner.commit(own_node.repository, files)
    own_node.register(check=check)


def test_a_large_file_hides_no_skipped_test(own_node):
    with_tests(own_node, 1)
    clone = own_node.finish(f"run: {lines('data.txt', 8.1)}; {SKIP} tests/test_000.py")
    assert "tests/test_000.py" in warning_text(clone, "check_changed")


@pytest.mark.parametrize(("mebibytes", "warnings"), [(7.9, []), (8.1, ["check_changed"])])
def test_tests_that_changed_too_much_to_be_compared_are_doubted(own_node, mebibytes, warnings):
    with_tests(own_node, 1)
    clone = own_node.finish(f"run: {lines('tests/data.txt', mebibytes)}")
    assert codes(clone) == warnings


@pytest.mark.parametrize(("count", "ending"), [(5, "004.py)."), (6, "004.py and 1 more).")])
def test_five_files_are_named_and_the_rest_counted(own_node, count, ending):
    with_tests(own_node, count)
    clone = own_node.finish(f"run: for each in tests/*; do {SKIP} $each; done")
    assert warning_text(clone, "check_changed").endswith(ending)


def test_two_hundred_tests_that_were_edited_after_a_failure_are_remembered(own_node):
    with_tests(own_node, 201, check="test -e fixed")
    failed = own_node.finish("run: touch a", "failed")
    own_node.resume(failed, "run: touch fixed; for each in tests/*; do echo >> $each; done")
    assert len(own_node.store.clone(failed["id"]).work.retouched_tests) == 200
    assert "196 more" in warning_text(own_node.clone(failed["id"]), "check_changed")


@pytest.mark.parametrize(("hosts", "warnings"), [(4, []), (5, ["setup_failed"])])
def test_a_setup_that_gives_up_on_host_after_host_gets_five_tries(own_node, hosts, warnings):
    program("bwrap")
    own_node.owner.commit(own_node.repository, {"package.json": "one\n"})
    with contextlib.ExitStack() as stack:
        urls = [stack.enter_context(Site(f"127.0.0.{2 + n}")).url for n in range(hosts)]
        # Each try asks for the next host, and gives up on it when the test says so.
        setup = f"""grep two package.json || exit 0
            n=0; for url in {" ".join(urls)}; do n=$((n + 1))
              test -e give-up-$n && continue
              curl -s $url & until test -e give-up-$n; do sleep 0.02; done
              kill $!; wait; echo gave up on $n; exit 1
            done"""
        own_node.register(mode=Mode.SANDBOXED, setup=setup, check="true")
        id = own_node.start("run: echo two > package.json")
        for n in range(1, hosts + 1):
            [question] = own_node.reaches(id, "waiting")["questions"]
            (own_node.workspace(id) / f"give-up-{n}").touch()
            until(lambda n=n: f"gave up on {n}" in own_node.text(id, "log"), "it to give up")
            own_node.call("answer", id=id, question=question["id"], text="allow")
        assert codes(own_node.reaches(id, "done")) == warnings
    assert own_node.text(id, "log").count("setup: $ ") == 1 + 5
