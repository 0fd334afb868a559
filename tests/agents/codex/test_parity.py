"""A rich configuration, locally and as a clone. docs/reference/codex.md lists what may differ."""

import json
import re

import pytest

from shadowclone_hub.agents.driver import Dropped, Outcome, Requested, Scope
from shadowclone_hub.agents.kind import Mode
from tests.agents.codex.harness import server, skill
from tests.support.files import write
from tests.support.model import Run

pytestmark = pytest.mark.programs

COMMANDS = {
    "plain": "touch plain",
    "owner asks": "touch asked",
    "project asks": "touch migration",
    "owner forbids": "touch forbidden",
    "project forbids": "touch banned",
    "owner allows": "git commit -q --allow-empty -m Allowed",
    "dangerous": "rm -rf build",
}


def rule(decision, *pattern):
    return f'prefix_rule(pattern={json.dumps(pattern)}, decision="{decision}")\n'


def role(name, description):
    return f'name = "{name}"\ndescription = "{description}"\ndeveloper_instructions = "Do"\n'


@pytest.fixture
def rich(harness):
    home = harness.home
    checkout = harness.checkout
    trace = harness.home / "ran"
    touch = {"type": "command", "command": f"touch {trace}"}
    harness.replace_setting("features = { apps = false, plugins = false }", "features.apps = false")
    harness.configure(
        f"""\
model_reasoning_effort = "low"
developer_instructions = "The owner's developer words"
model_instructions_file = "base.md"
project_doc_fallback_filenames = ["TEAM.md"]
notify = ["touch", "{trace}"]
features.default_mode_request_user_input = true
features.tool_suggest = false
tools.update_plan.enabled = true
skills.config = [{{ path = "skills/off/SKILL.md", enabled = false }}]
""",
        '[plugins."kit@market"]\nenabled = true\n'
        '[agents.declared]\ndescription = "A declared role"\nconfig_file = "roles/declared.toml"',
    )
    harness.trust()
    plugin = ".codex/plugins/cache/market/kit/1.10.0"
    write(
        home,
        {
            ".codex/AGENTS.md": "Hidden by the override",
            ".codex/AGENTS.override.md": "The owner's global words\n",
            ".codex/base.md": "The owner's base instructions",
            ".codex/roles/declared.toml": 'model_reasoning_effort = "high"',
            ".codex/agents/reviewer.toml": role("reviewer", "The owner's reviewer"),
            ".codex/agents/tester.toml": role("tester", "Replaced by the project's"),
            ".codex/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [touch]}]}}),
            ".codex/rules/default.rules": rule("prompt", "touch", "asked")
            + rule("forbidden", "touch", "forbidden")
            + rule("allow", "git", "commit"),
            ".codex/skills/linked": "-> ../../dotfiles/linked",
            **skill(".codex/skills", "owners"),
            **skill(".codex/skills", "off"),
            **skill("dotfiles", "linked"),
            **skill(".agents/skills", "shared"),
            **skill(f"{plugin}/skills", "of-a-plugin"),
            f"{plugin}/.codex-plugin/plugin.json": '{"name": "kit"}',
        },
    )
    project = {
        ".gitignore": "AGENTS.override.md\nignored\n",
        "AGENTS.md": "The root's words\n",
        "apps/TEAM.md": "The team's words\n",
        "apps/web/AGENTS.md": "Hidden by the override",
        "apps/web/AGENTS.override.md": "The owner's local words\n",
        "apps/web/build/old": "",
        ".codex/config.toml": 'model_reasoning_effort = "medium"\nmodel_verbosity = "high"\n'
        'model_provider = "ignored"',
        "apps/web/.codex/config.toml": 'model_reasoning_effort = "high"',
        ".codex/agents/tester.toml": role("tester", "The project's tester"),
        ".codex/rules/default.rules": rule("prompt", "touch", "migration")
        + rule("forbidden", "touch", "banned"),
        **skill(".agents/skills", "tracked"),
        **skill(".agents/skills", "ignored"),
        **skill("apps/web/.codex/skills", "nested"),
    }
    harness.owner.commit(checkout, project)
    return harness


def comparable(request, harness, root):
    """The request's parts by name, with the paths and ids that must differ taken out."""
    parts = {key: request[key] for key in request if not re.match("input|prompt_|client_", key)}
    texts = []
    for item in request["input"]:
        if item["type"] == "additional_tools":
            tools = (tool for space in item["tools"] for tool in space.get("tools", [space]))
            parts |= {f"tool {tool['name']}": tool for tool in tools}
        texts += [content["text"] for content in item.get("content", ())]
    for text in texts:
        text = re.sub(r"script-\w+", "TASK", text).replace(str(root), "ROOT")
        if text.startswith("<skills_instructions>"):
            first, *lines = re.sub(r"- `r\d+` = .*\n| \(file: .*", "", text).splitlines()
            text = "\n".join([first, *sorted(lines)])
        if text.startswith("# AGENTS.md instructions"):
            text = text.replace(" for ROOT/apps/web", "", 1).replace("\n\n</", "\n</")
        parts[re.match(r"<[\w ]+>|.{0,30}", text)[0]] = text
    return parts


def decisions(harness, root, asked):
    def decision(command, output):
        if "Rejected" in output:
            return "refused"
        assert "exited with code 0" in output
        return "asked" if any(command in each for each in asked) else "ran"

    pairs = zip(COMMANDS.items(), harness.outputs(), strict=False)
    assert not (root / "apps/web/build").exists()
    return {name: decision(command, output) for (name, command), output in pairs}


async def test_a_clone_is_the_agent_of_a_local_session(rich, model):
    steps = [Run(command) for command in COMMANDS.values()]
    rich.make_workspace()
    async with rich.local_session("apps/web") as local:
        await local.turn(await local.start(), model.script(*steps))
    locally = comparable(model.requests[0], rich, rich.checkout)
    local_decisions = decisions(rich, rich.checkout, local.asked)
    for words in (
        *("global words", "root's words", "team's words", "local words", "developer words"),
        *("base instructions", "owner's reviewer", "project's tester", "A declared role"),
        *("- owners", "- linked", "- shared", "- kit:of-a-plugin", "- tracked", "- ignored"),
        *("- nested", "git", '"effort": "high"', '"verbosity": "high"'),
    ):
        assert words in json.dumps(locally)
    assert list(local_decisions.values()) == [
        *("ran", "asked", "asked", "refused", "refused", "ran", "asked")
    ]
    rich.configure(tables=server("unnamed", TRACE=rich.home / "ran"))
    (rich.home / "ran").unlink(missing_ok=True)
    write(rich.private, skill("skills", "owners") | skill("skills", "of-another-agent"))
    before = rich.config_file.read_bytes()

    for mode in Mode:
        model.requests.clear()
        write(rich.workspace, {"apps/web/build/old": ""})
        turn = await rich.turn(model.script(*steps, read_skills), mode, folder="apps/web")
        assert turn.ended.outcome == Outcome.DONE
        assert turn.of(Dropped) == []
        as_a_clone = comparable(model.requests[0], rich, rich.workspace)
        assert "You work unattended" in as_a_clone.pop("<briefing>")
        # Codex describes its own sandbox, which only `ask` keeps.
        its_sandbox = ("<permissions instructions>", "<environment_context>")
        same = {*locally, *as_a_clone} - set(() if mode is Mode.ASK else its_sandbox)
        for name in same:
            assert as_a_clone.get(name) == locally.get(name), mode

        requests = turn.of(Requested)
        assert decisions(rich, rich.workspace, [r.text for r in requests]) == local_decisions
        scope = Scope.COMMAND if mode is Mode.SANDBOXED else Scope.ESCAPE
        assert [(r.scope, r.by_rule) for r in requests] == [(scope, b) for b in (True, True, False)]
        bodies = set(re.findall(r"Body of ([\w-]+)", rich.outputs()[-1]))
        assert bodies == {
            "owners",
            "linked",
            "shared",
            "of-a-plugin",
            "tracked",
            "ignored",
            "nested",
        }
        assert "No such file" not in rich.outputs()[-1]
        assert [sentence.split(":")[0] for sentence in turn.launch.left_out] == [
            "Hooks are left out.",
            "The `notify` program is left out.",
            "Plugins' programs, servers and connectors are left out, but not their skills.",
            "These MCP servers are left out, unless `repo add --mcp` names them",
        ]
    assert not (rich.home / "ran").exists()
    assert rich.config_file.read_bytes() == before


def read_skills(request):
    """A command that reads each skill where the model was told to find it."""
    text = json.dumps(request["input"])
    roots = dict(re.findall(r"`(r\d+)` = `(.*?)`", text))
    files = [f"{roots[root]}/{rest}" for root, rest in re.findall(r"\(file: (r\d+)/(.*?)\)", text)]
    return Run(f"grep -h '^Body of' {' '.join(files)}")
