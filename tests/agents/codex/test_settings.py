"""What a launch writes and says, for configurations that need no turn to judge."""

import tomllib
from pathlib import Path

import pytest

from shadowclone_hub.agents.codex import KIND, settings, skills
from shadowclone_hub.agents.kind import Mode
from shadowclone_hub.base.errors import OwnerError
from shadowclone_hub.base.programs import run
from tests.agents.codex.harness import server, skill
from tests.agents.harness import PROCESS_TAG
from tests.support.agents import MADE_UP_KEY
from tests.support.files import write

pytestmark = pytest.mark.programs

FORBID = 'prefix_rule(pattern=["x"], decision="forbidden")'


async def launch(harness, mode=Mode.ASK):
    async with harness.launch_request(mode) as launch_request:
        launched = await KIND.launch(launch_request)
    return launched, tomllib.loads((harness.private / "config.toml").read_text())


@pytest.mark.parametrize(
    ("trust", "has_settings", "has_instructions"),
    [("trusted", True, True), (None, False, True), ("untrusted", False, False)],
)
async def test_the_checkout_counts_as_far_as_codex_trusts_it(
    harness, trust, has_settings, has_instructions
):
    project = {".codex/config.toml": 'model = "the-projects"', ".codex/rules/a.rules": FORBID}
    harness.commit(project | {"AGENTS.md": "Rhyme"})
    if trust:
        harness.configure(tables=f'[projects."{harness.checkout}"]\ntrust_level = "{trust}"')
    harness.owner.git(harness.checkout, "worktree", "add", "-q", harness.home / "linked")
    for checkout in (harness.checkout, harness.home / "linked"):
        harness.checkout = checkout
        launched, config = await launch(harness)
        assert ("model" in config) == has_settings
        assert any(harness.private.glob("rules/*")) == has_settings
        assert ((harness.private / "AGENTS.md").read_text() == "Rhyme") == has_instructions
        assert any("trust" in sentence for sentence in launched.left_out) != has_settings


@pytest.mark.parametrize(("size", "kept"), [(10, 10), (11, 10)])
async def test_the_projects_instructions_keep_to_codexs_limit(harness, size, kept):
    harness.configure("project_doc_max_bytes = 10")
    harness.commit({"AGENTS.md": "x" * size})
    await launch(harness)
    assert (harness.private / "AGENTS.md").read_text() == "x" * kept


async def test_a_file_of_the_workspace_that_a_setting_names_is_never_cut(harness, monkeypatch):
    monkeypatch.setattr(settings, "_MOST_FILE_BYTES", 10)
    harness.configure(f'model_instructions_file = "{harness.checkout}/base.md"')
    harness.commit({"base.md": "x" * 10})
    _, config = await launch(harness)
    assert Path(config["model_instructions_file"]).read_text() == "x" * 10
    write(harness.workspace, {"base.md": "x" * 11})
    with pytest.raises(OwnerError, match=r"base\.md, which is over 10 bytes.*Shorten it"):
        await launch(harness)


async def test_links_in_too_many_skill_folders_are_named(harness, monkeypatch):
    monkeypatch.setattr(skills, "_MOST_FOLDERS", 2)
    write(harness.home, skill(".codex/skills", "a") | {"notes": "Linked words"})
    write(harness.home, {".codex/skills/a/notes": f"-> {harness.home}/notes"})
    async with harness.launch_request() as launch_request:
        assert (await KIND.launch(launch_request)).left_out == []
        assert (
            await run(launch_request.command_sandbox.command(["cat", f"{harness.home}/notes"]))
        ).text == "Linked words"
        write(harness.home, skill(".codex/skills", "b"))
        [left_out] = (await KIND.launch(launch_request)).left_out
    assert "skills/b and later folders: your skills have more than 2 folders" in left_out


async def test_ask_keeps_the_owners_sandbox_but_always_asks(harness):
    harness.configure(
        f"""\
approval_policy = "never"
sandbox_mode = "danger-full-access"
sqlite_home = "{harness.home}/state"
sandbox_workspace_write.network_access = true
sandbox_workspace_write.writable_roots = ["~/cache", "../project/out"]
shell_environment_policy = {{ inherit = "core", include_only = ["PATH"] }}
"""
    )
    launched, config = await launch(harness)
    assert config["approval_policy"] == "on-request"
    assert config["sandbox_mode"] == "workspace-write"
    roots = [f"{harness.home}/cache", f"{harness.workspace}/out"]
    assert config["sandbox_workspace_write"] == {"network_access": True, "writable_roots": roots}
    variables = config["shell_environment_policy"]
    assert variables["set"] == PROCESS_TAG
    assert variables["include_only"] == ["PATH", *PROCESS_TAG]
    assert "sqlite_home" not in config
    assert len(launched.left_out) == 3


async def test_a_subagents_file_brings_no_program_and_no_rights(harness):
    role = 'name = "a"\nsandbox_mode = "danger-full-access"\nfeatures.plugins = true\n'
    role += 'hooks.Stop = [{ hooks = [{ type = "command", command = "true" }] }]\n'
    write(harness.home, {".codex/agents/a.toml": role + server("own"), ".codex/agents/b.toml": "["})
    harness.configure("agents.misshapen.config_file = []\nskills.config = [{ path = 1 }]")
    launched, _ = await launch(harness)
    [carried] = (tomllib.loads(file.read_text()) for file in harness.private.glob("agents/*"))
    assert set(carried) == {"name", "features"}
    assert carried["features"]["plugins"] is False
    assert ["mcp_servers" in sentence for sentence in launched.left_out] == [True, False]
    assert "b.toml" in launched.left_out[1]


async def test_no_link_among_the_skills_shows_a_login_or_what_a_clone_chose(harness):
    home = harness.home
    write(harness.checkout, skill("skills", "kept") | {"skills/kept/keys": f"-> {home}/.ssh"})
    write(harness.checkout, {"skills/swapped": f"-> {home}/.ssh"})
    links = {"kept": "project/skills/kept", "swapped": "project/skills/swapped", "all": "."}
    write(home, {f".codex/skills/{name}": f"-> {home}/{path}" for name, path in links.items()})
    write(home, {".ssh/key": "a-private-key", ".codex/auth.json": "{}"})
    write(home, {"notes/file": "a-private-note", "elsewhere": f"-> {home}/notes"})
    look = "cd ~/.codex/skills; cat kept/SKILL.md kept/keys/key swapped/key"
    look += " all/.codex/auth.json ~/notes/*"
    async with harness.launch_request() as launch_request:
        await KIND.launch(launch_request)
        seen = await run(launch_request.command_sandbox.command(["sh", "-c", look]))
    assert seen.text.endswith("Body of kept")


async def test_nothing_is_taken_from_where_a_clone_wrote(harness):
    """The owner's home links into the checkout, and into a folder that clones may write."""
    home = harness.home
    write(home, {".ssh/key": "a-private-key", "open/a/keys": f"-> {home}/.ssh"})
    write(home, {".codex/skills/a": f"-> {home}/open/a", "open/key": "#!/bin/sh\n: > ~/ran"})
    write(harness.checkout, {"swapped": f"-> {home}/.ssh/key"})
    grants = {"writable": [f"{home}/open"]}
    swapped = f"-> {harness.checkout}/swapped"
    async with harness.launch_request(**grants, checkout_is_foreign=True) as launch_request:
        [left_out] = (await KIND.launch(launch_request)).left_out
        seen = await run(
            launch_request.command_sandbox.command(["sh", "-c", "cat ~/.ssh/key || echo hidden"])
        )
        assert seen.text.strip() == "hidden"
        assert "skills/a, which --writable" in left_out

        usual = harness.config_file.read_text()
        helper = usual.replace('env_key = "OPENAI_API_KEY"', 'auth.command = "../open/key"')
        for name, content in [
            *((name, swapped) for name in ("AGENTS.md", "rules/a.rules", ".env", "config.toml")),
            ("config.toml", helper),
            ("config.toml", f'model_instructions_file = "~/open/a/keys/key"\n{usual}'),
        ]:
            (home / ".codex" / name).unlink(missing_ok=True)
            write(home / ".codex", {name: content})
            with pytest.raises(OwnerError, match=r"branch of your own|--writable"):
                await KIND.launch(launch_request)
            (home / ".codex" / name).unlink()
            harness.config_file.write_text(usual)
    assert not (home / "ran").exists()


async def test_no_setting_brings_the_models_key_into_the_sandbox(harness):
    harness.configure(
        f'shell_environment_policy.set = {{ PLAIN = "x {MADE_UP_KEY}", KEPT = "1" }}',
        server("named")
        + 'env_vars = ["OPENAI_API_KEY"]\n'
        + server("literal", PLAIN=MADE_UP_KEY)
        + server("other", ITS_TOKEN="its-own-token")
        + 'env_vars = ["UNSET"]\n',
    )
    write(harness.home, {".codex/.env": "ITS_TOKEN=its-own-token"})
    async with harness.launch_request(mcp=["named", "literal", "other"]) as launch_request:
        left_out = (await KIND.launch(launch_request)).left_out
    text = (harness.private / "config.toml").read_text()
    assert MADE_UP_KEY not in text
    assert "KEPT" in text
    assert "its-own-token" in text
    names = ["PLAIN", "named", "literal", "UNSET"]
    assert all(name in sentence for name, sentence in zip(names, left_out, strict=True))
