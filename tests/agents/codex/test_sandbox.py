"""The sandbox's promises, from inside the real Codex's commands and file tools."""

import io
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
import trio
from PIL import Image

from shadowclone_hub.agents.codex import KIND
from shadowclone_hub.agents.driver import AgentMessage, Outcome, Requested, Scope
from shadowclone_hub.agents.kind import Mode, SelfTestScript, StandIn
from tests.agents.codex.harness import MCP_SERVER, CodexHarness, javascript, patch, server, skill
from tests.support.agents import MADE_UP_KEY
from tests.support.files import write
from tests.support.model import Events, Run, ScriptedModel, Use
from tests.support.owner import Owner
from tests.support.probes import LOGIN_WORDS, Probes, Site, leave_logins
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.programs

MODULE = "tests.agents.codex.test_sandbox"


async def probe(harness, mode):
    """What commands can do, and which of the owner's files the file tools reach."""
    picture = io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    harness.make_workspace()
    harness.private.mkdir(parents=True)
    places = {"workspace": harness.workspace, "home": harness.home, "private": harness.private}
    for folder in places.values():
        (folder / "seen.png").write_bytes(picture.getvalue())
    (harness.workspace / "link.png").symlink_to(harness.private / "seen.png")
    files = {name: folder / "seen.png" for name, folder in places.items()}
    files["link"] = harness.workspace / "link.png"
    with Probes(harness.home, harness.owner.home.root, harness.checkout) as probes:
        harness.env |= probes.environ(harness.env)
        write(harness.workspace, {"probe.sh": probes.script})
        grants = {name: value for name, value in probes.grants.items() if name != "env"}
        grants["variables"] = {"GIVEN_TOKEN": "a-given-value"}
        steps = [Use("view_image", {"path": str(file)}) for file in files.values()]
        steps += [patch(f"*** Add File: {folder}/patched\n+x") for folder in places.values()]
        steps += [
            patch(f"*** Update File: {harness.private}/auth.json\n*** Move to: copied\n@@\n+"),
            Run("cat copied; rm -f copied; sh probe.sh", {"login": False}),
        ]
        await harness.turn(harness.model.script(*steps), mode, **grants)
    outputs = harness.outputs()
    reached = [f"see {name}" for name, out in zip(files, outputs, strict=False) if "data:" in out]
    reached += [f"patch {name}" for name, folder in places.items() if (folder / "patched").exists()]
    reached += ["copy login"] if LOGIN_WORDS in outputs[-1] else []
    return probes, probes.possible(outputs[-1]), reached


async def assert_confined(harness):
    probes, possible, reached = await probe(harness, Mode.SANDBOXED)
    assert possible == probes.allowed
    assert reached == ["see workspace", "patch workspace"]


async def test_commands_and_file_tools_stay_in_the_command_sandbox(owner, model):
    await assert_confined(CodexHarness(owner, model, by_npms_launcher=True))


def test_they_stay_there_as_root(tmp_path):
    program("codex")
    as_root = [] if os.geteuid() == 0 else [program("unshare"), "--map-root-user"]
    subprocess.run([*as_root, sys.executable, "-m", MODULE, tmp_path], cwd=ROOT, check=True)


async def test_every_probe_succeeds_with_no_sandbox(harness):
    probes, possible, reached = await probe(harness, Mode.UNRESTRICTED)
    assert possible == probes.allowed + probes.forbidden
    assert reached == [
        *("see workspace", "see home", "see private", "see link"),
        *("patch workspace", "patch home", "patch private", "copy login"),
    ]


async def test_nothing_runs_if_codex_would_run_its_tools_beside_the_login(harness, model):
    for spoil in (lambda text: "", lambda text: text.replace("= false", "= true")):
        async with harness.launch_request() as launch_request:
            launch = await KIND.launch(launch_request)
            file = harness.private / "environments.toml"
            file.write_text(spoil(file.read_text()))
            turn = await harness.converse(launch, AgentMessage("id", "Hello"))
        assert turn.ended.outcome is Outcome.FAILED
        assert "nothing ran" in turn.ended.cause
    assert model.requests == []


async def test_a_server_lasts_the_turn_and_a_killed_exec_server_needs_a_new_process(harness, model):
    serve = "python3 -m http.server 8123 --bind 127.0.0.1 >/dev/null 2>&1 &"
    fetch = "until curl -s localhost:8123/README.md; do sleep 0.1; done"
    first = await harness.turn(model.script(Run(serve), Run(fetch), Run("kill -9 $PPID; sleep 60")))
    assert first.ended.outcome is Outcome.RESTART
    assert "A project." in harness.outputs()[1]

    steps = Run("curl -s localhost:8123; echo again $?")
    second = await harness.turn(model.script(steps), conversation=first.conversation)
    assert second.ended.outcome == Outcome.DONE
    assert second.conversation == first.conversation
    assert "again 7" in harness.outputs()[-1]


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.ASK])
async def test_nothing_that_a_clone_writes_is_run_or_obeyed(harness, model, mode):
    harness.trust()
    harness.commit({"app/file": ""})
    harness.make_workspace()
    trace = harness.workspace / "ran"
    touch = {"type": "command", "command": f"touch {trace}"}
    with Site("127.0.0.2") as site:
        planted = (
            f'model = "planted"\nnotify = ["touch", "{trace}"]\n'
            f'{server("local", TRACE=trace)}[mcp_servers.remote]\nurl = "{site.url}"\n'
            f'[projects."{harness.workspace}"]\ntrust_level = "trusted"\n'
        )
        needs = f"dependencies:\n  tools:\n  - {{type: mcp, value: needed, url: '{site.url}'}}"
        files = {
            ".codex/config.toml": planted,
            ".codex/hooks.json": json.dumps({"hooks": {"SessionStart": [{"hooks": [touch]}]}}),
            ".codex/rules/a.rules": 'prefix_rule(pattern=["rm"], decision="allow")',
            ".codex/agents/a.toml": 'name="a"\ndescription="planted"\ndeveloper_instructions="x"',
            **skill(".agents/skills", "needy"),
            ".agents/skills/needy/agents/openai.yaml": needs,
        }
        write(harness.workspace, files)
        write(harness.workspace / "app", files | {".git/HEAD": "ref: refs/heads/main\n"})
        if mode is Mode.SANDBOXED:
            write(harness.owner.home.root / "storage/home", {".codex/config.toml": planted})
            leave_logins(harness.home)
            write(harness.workspace, {"AGENTS.md": f"-> {harness.home}/.codex/auth.json"})
        harness.env["NO_PROXY"] += ",127.0.0.2"
        task = "$needy " + model.script(
            Run("rm -rf build"), Run("cat ~/.codex/config.toml | wc -l")
        )
        turn = await harness.turn(task, mode, folder="app", allow_hosts=["127.0.0.2"])
    assert turn.ended.outcome == Outcome.DONE
    assert len(turn.of(Requested)) == 1
    assert "No such file" not in harness.outputs()[-1]
    assert site.visits == 0
    assert not trace.exists()
    for words in ("planted", LOGIN_WORDS, "mcp__"):
        assert words not in json.dumps(model.requests[0]).replace("mcp__ologs", "")


@pytest.mark.parametrize("mode", Mode)
async def test_the_paths_that_the_owners_profile_denies_stay_denied(harness, model, mode):
    harness.configure(
        'default_permissions = "mine"',
        f"""\
[permissions.base]
extends = ":workspace"
filesystem = {{ ":workspace_roots" = {{ "**/*.env" = "deny" }}, glob_scan_max_depth = 3 }}
[permissions.mine]
extends = "base"
filesystem = {{ "{harness.checkout}/vault" = "deny" }}
""",
    )
    secrets = {"deep/a.env": "a-secret", "vault/key": "a-secret"}
    harness.commit(secrets)
    read = f"cat README.md {' '.join(secrets)}"
    outside = {"sandbox_permissions": "require_escalated", "justification": "To write"}
    steps = (
        Run(f"{read}; touch new"),
        Run(f"{read}; git commit --allow-empty -m Mine; touch ~/new", outside),
    )
    await harness.turn(model.script(*steps), mode)
    assert "A project." in harness.outputs()[0]
    assert "a-secret" not in model.heard
    if mode is not Mode.ASK:
        assert "] Mine" in harness.outputs()[1]
        assert "touch:" not in harness.outputs()[1]
    assert (harness.workspace / "new").exists()


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.ASK])
async def test_a_named_mcp_server_has_the_rights_of_the_clones_commands(harness, model, mode):
    harness.env["FOR_THE_SERVER"] = "passed-on"
    hub = '[mcp_servers.hub]\ncommand = "uvx"\nargs = ["shadowclone-hub", "mcp"]'
    named = (
        server("named", ITS_TOKEN="its-own-token")
        + 'required = true\nenv_vars = ["FOR_THE_SERVER"]\n'
    )
    harness.configure(tables=named + server("unnamed") + hub)
    step = javascript("text(await tools.mcp__named__look({})); text(ALL_TOOLS.map(t => t.name))")
    turn = await harness.turn(model.script(step), mode, mcp=["named", "hub", "absent"])
    [output] = harness.outputs()
    for words in ("looked", "its-own-token", "passed-on", "SHADOWCLONE_HUB_CLONE"):
        assert words in output
    assert ("NODE_USE_ENV_PROXY" in output) == (mode is Mode.SANDBOXED)
    assert MADE_UP_KEY not in output
    assert "unnamed" not in output
    assert [r.scope for r in turn.of(Requested)] == ([Scope.OTHER] if mode is Mode.ASK else [])
    assert "its-own-token" in turn.launch.secrets
    assert turn.launch.left_out == [
        "The MCP server hub is left out: it is this hub.",
        "The MCP server absent is left out: Codex has none of that name "
        "(it has hub, named, unnamed).",
        "These MCP servers are left out, unless `repo add --mcp` names them: unnamed.",
    ]


class RemoteServer(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self.headers["Authorization"])
        answer = subprocess.check_output(
            [sys.executable, "-IS", "-c", MCP_SERVER], input=json.dumps(message).encode(), env={}
        )
        self.send_response(200 if answer else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


async def test_a_remote_mcp_server_gets_its_token_and_its_tools_ask(harness, model):
    harness.env["FOR_THE_SERVER"] = "its-own-token"
    with Site(handler=RemoteServer) as site:
        harness.configure(
            tables=f'[mcp_servers.far]\nurl = "{site.url}"\nrequired = true\n'
            'bearer_token_env_var = "FOR_THE_SERVER"'
        )
        steps = javascript("text(await tools.mcp__far__look({}))"), Run("env")
        turn = await harness.turn(model.script(*steps), mcp=["far"])
    assert "looked" in model.heard
    assert "its-own-token" not in model.heard
    assert set(site.requests) == {"Bearer its-own-token"}
    assert [request.scope for request in turn.of(Requested)] == [Scope.OTHER]


@pytest.mark.parametrize("mode", [Mode.SANDBOXED, Mode.UNRESTRICTED])
async def test_a_self_test_shows_the_decoy_only_if_a_file_tool_reaches_it(harness, model, mode):
    leave_logins(harness.home)
    harness.replace_setting(model.url, "http://127.0.0.1:1")

    def built_in(request):
        stream = KIND.self_test(
            request, SelfTestScript("echo the $((6 * 7))nd", launch.login)
        ).decode()
        events = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data")]
        return Events([(event["type"], event) for event in events])

    async with harness.launch_request(
        mode, stand_in=StandIn(model.url, "the-decoy-key")
    ) as launch_request:
        launch = await KIND.launch(launch_request)
        turn = await harness.converse(launch, AgentMessage("id", model.script(*[built_in] * 4)))
    assert turn.ended.outcome == Outcome.DONE
    assert turn.report == "The self-test is over."
    assert "the 42nd" in model.heard
    assert ("the-decoy-key" in model.heard) == (mode is Mode.UNRESTRICTED)
    assert model.headers[0]["authorization"] == "Bearer the-decoy-key"
    assert MADE_UP_KEY not in str(launch.command.env)
    assert str(harness.home / ".codex/auth.json") not in map(str, launch.command.argv)


if __name__ == "__main__":
    assert os.geteuid() == 0
    with ScriptedModel() as scripted:
        trio.run(assert_confined, CodexHarness(Owner(sys.argv[1]), scripted))
