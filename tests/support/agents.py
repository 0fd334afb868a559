"""Sets up a real agent for an owner: a made-up key, the scripted model, and no other traffic."""

import json

MADE_UP_KEY = "made-up-key-0123456789"
REAL_AGENTS = ("claude", "codex", "opencode", "gemini")
ACP_COMMANDS = {"opencode": ("opencode", "acp"), "gemini": ("gemini", "--acp")}


def set_up_agent(owner, name, model):
    variables = prepare_agent(owner, name, model)
    if name in ACP_COMMANDS:
        options = [word for variable in variables for word in ("--env", variable)]
        options += [word for path in settings_files(owner, name) for word in ("--readable", path)]
        options += ["--port", str(model.server_port)]
        owner.set_up("agent", "add", name, *options, "--", *ACP_COMMANDS[name])


def settings_files(owner, name):
    """What an ACP agent must see in the sandbox too, since it turns other traffic off."""
    return (str(owner.user_home / ".gemini" / "settings.json"),) if name == "gemini" else ()


def prepare_agent(owner, name, model):
    """All but `agent add`. For an ACP agent, it returns the variables that must be passed on."""
    owner.install(name, "node")
    # The model refuses to be a proxy, so nothing that an agent tries can leave the machine.
    owner.env |= {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    prepare = {"claude": _claude, "codex": _codex, "opencode": _opencode, "gemini": _gemini}
    return prepare[name](owner, model)


def _claude(owner, model):
    owner.env |= {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": MADE_UP_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }


def _codex(owner, model):
    owner.env["OPENAI_API_KEY"] = MADE_UP_KEY
    (owner.user_home / ".codex").mkdir(exist_ok=True)
    (owner.user_home / ".codex" / "config.toml").write_text(f"""\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ apps = false, plugins = false }}

[model_providers.scripted]
name = "Scripted"
base_url = "{model.url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
request_max_retries = 0
stream_max_retries = 0
""")


def _opencode(owner, model):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": MADE_UP_KEY},
        "models": {"first": {}, "second": {}},
    }
    config = {
        "provider": {"scripted": provider},
        "enabled_providers": ["scripted"],
        "model": "scripted/first",
        "permission": {"bash": {"*": "allow", "*guarded*": "ask"}},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
    }
    switches = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    variables = {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
    variables |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}
    owner.env |= variables
    return tuple(variables)


def _gemini(owner, model):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "tools": {"useRipgrep": False},  # which it would download
    }
    (owner.user_home / ".gemini").mkdir(exist_ok=True)
    (owner.user_home / ".gemini" / "settings.json").write_text(json.dumps(settings))
    variables = {
        "GEMINI_API_KEY": MADE_UP_KEY,
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_CLI_NO_RELAUNCH": "true",  # else it starts twice
        "GEMINI_MODEL": "first",  # else another model is first asked to choose one
    }
    owner.env |= variables
    return tuple(variables)
