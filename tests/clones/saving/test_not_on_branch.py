"""What the owner and the agent hear of a save."""

from tests.support.puppet import prompts
from tests.support.warnings import codes, warning_text


def test_a_hidden_source_file_is_named_to_the_agent_once_and_to_the_owner_until_it_is_saved(
    own_node,
):
    own_node.register(check="sh web/lib/util.sh")
    clone = own_node.finish(
        "run: echo lib/ > .gitignore; mkdir -p web/lib; touch web/lib/util.sh\n"
        "say: Added a helper for the web.",
        "failed",  # the check passes only in its workspace
    )
    assert "web/lib/util.sh" in warning_text(clone, "not_on_branch")
    assert own_node.git("log", "-1", "--format=%s", clone["branch"]) == "Added a helper for the web"
    clone = own_node.resume(clone, "run: touch more", "failed")
    assert "not_on_branch" in codes(clone)
    assert own_node.git("log", "-1", "--format=%s", clone["branch"]) == "run: touch more"
    assert sum("would lack" in prompt for prompt in prompts(own_node, clone["id"])) == 1
    heir = own_node.finish("run: echo more >> README.md", "failed", **{"from": clone["id"]})
    assert "web/lib/util.sh" in warning_text(heir, "not_on_branch")
    clone = own_node.resume(clone, "run: git add -f web/lib")
    assert "not_on_branch" not in codes(clone)
    assert clone["checked"] == "passed"
