"""The limits of what is asked of GitHub and kept of its answers, each at it and past it."""

import pytest

from shadowclone_hub.forge.github import api
from shadowclone_hub.forge.github.ci import Verdict, read_ci
from shadowclone_hub.forge.github.places import Place


@pytest.mark.parametrize(("count", "size"), [(256, 1), (16, 1_000_000)])
def test_the_answer_that_was_used_longest_ago_gives_way(monkeypatch, count, size):
    monkeypatch.setattr(api, "_kept", {})
    answer = api._HttpAnswer({}, "a" * size)
    keys = [("github.example", str(number)) for number in range(count)]
    for key in (*keys, keys[0]):
        api._keep(key, answer)
    assert api._kept.keys() == set(keys)
    api._keep(("github.example", "more"), api._HttpAnswer({}, "a"))
    assert set(keys) - api._kept.keys() == {keys[1]}


@pytest.mark.programs
async def test_the_annotations_of_five_jobs_of_a_run_are_read(project, github, draft):
    for number in range(6):
        said = [f"Job {number} has exceeded the maximum execution time of 10 minutes."]
        github.run_ci(
            draft, conclusion="cancelled", seconds=600, annotations=said, name=f"j{number}"
        )
    del github.workflow_runs[1:]
    for job in github.check_runs:
        job["check_suite"] = github.check_runs[0]["check_suite"]
    place, _ = Place.of_link(draft["html_url"])

    found = await read_ci(api.Api(place.host, project.owner.env), place, project.commit)

    assert [check.said.startswith("Job") for check in found.checks] == [True] * 5 + [False]
    assert {check.verdict for check in found.checks} == {Verdict.FAILED}
