"""Cutting a package manager's settings down to the lines that say which registry has a package.

Each function keeps only the keys that it knows, so a credential in any other key stays behind.
Where it cannot tell a registry's address, it gives one that leads nowhere, never the public one.
"""

import configparser
import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

import tomli_w

from shadowclone_hub.sandbox.registry_urls import without_credentials

Trim = Callable[[str], str]

NOWHERE = "https://not-granted.invalid/"
GO_KEYS = r"GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)"
_YAML_KEY = re.compile(r"""(\s*)(["']?)([^\s"'#:]+)\2\s*:(?:\s+(.*)|$)""")
_PIP_KEYS = r"(extra-)?index-url|no-index|find-links|trusted-host"
_MAVEN_LISTS = r"(repositories/repository|pluginRepositories/pluginRepository)"
_MAVEN_KEYS = re.compile(
    r"mirrors/mirror/(id|url|mirrorOf|layout|mirrorOfLayouts|blocked)|activeProfiles/activeProfile"
    r"|profiles/profile/(id|activation/(activeByDefault|jdk|os/\w+|property/\w+)"
    rf"|{_MAVEN_LISTS}/(id|url|layout|(releases|snapshots)/\w+))"
)


def _address(value: str) -> str:
    """Return the address for a clone, which lacks any variable in it."""
    return NOWHERE if "${" in value else without_credentials(value)


def _lines(key: str, between: str) -> Trim:
    """Make a function that keeps the lines of these keys."""
    setting = re.compile(rf"""\s*(["']?(?:{key})["']?{between})(\S.*?)\s*(?:\s[#;].*)?""")

    def trim(text: str) -> str:
        found = filter(None, map(setting.fullmatch, text.splitlines()))
        return "".join(f"{line[1]}{_address(line.groups()[-1])}\n" for line in found)

    return trim


def _toml(keys: str) -> Trim:
    """Make a function that keeps the values at these paths of keys, such as `a/b`."""

    def kept(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            table = {key: kept(each, f"{path}/{key}") for key, each in value.items()}
            return {key: each for key, each in table.items() if each is not None} or None
        if isinstance(value, list):
            return list(filter(None, (kept(each, path) for each in value))) or None
        if not re.fullmatch(keys, path[1:]):
            return None
        return _address(value) if isinstance(value, str) else value

    return lambda text: tomli_w.dumps(kept(tomllib.loads(text), "") or {})


def _yaml(keys: str, default_key: str) -> Trim:
    """Make a function that keeps the values at these paths of keys, in YAML's block style."""

    def trim(text: str) -> str:
        lines: dict[str, str] = {}
        above: list[tuple[int, str]] = []
        for found in filter(None, map(_YAML_KEY.fullmatch, text.splitlines())):
            indent = len(found[1])
            above = [*(each for each in above if each[0] < indent), (indent, found[3])]
            names = [name for _, name in above]
            value = (found[4] or "").partition(" #")[0].strip().strip("\"'")
            if value.startswith(("{", "*")) and re.search(r"(?i)scopes|registries$", names[0]):
                return f"{default_key}: {NOWHERE}\n"
            if re.fullmatch(keys, "/".join(names)):
                for depth, name in enumerate(names, 1):
                    lines[" ".join(names[:depth])] = f"{'  ' * (depth - 1)}{json.dumps(name)}:"
                lines[" ".join(names)] += f" {json.dumps(_address(value or NOWHERE))}"
        return "".join(f"{line}\n" for line in lines.values())

    return trim


npmrc = _lines(r"(?:@[^\s:=]+:)?registry", r"\s*=\s*")
yarnrc = _lines(r"(?:--(?:\w+\.)?|@[^\s:]+:)?registry", r":?\s+")
go_env = _lines(GO_KEYS, "=")
gradle_properties = _lines(
    r"(?i:(?![\w.-]*proxy)[\w.-]*(?:repo|registry|mirror|maven|nexus|artifactory)[\w.-]*)",
    r"\s*[=:]\s*(?=https?\\?://)",
)
yarnrc_yml = _yaml(r"(npmScopes/[^/]+/)?npmRegistryServer", "npmRegistryServer")
pnpm_yaml = _yaml(r"registry|registries/[^/]+", "registry")
bunfig = _toml(r"install/(registry|scopes/[^/]+)(/url)?")
cargo_config = _toml(
    r"registries/[^/]+/index|registry/default"
    r"|source/.+/(replace-with|registry|local-registry|directory|git|branch|tag|rev)"
)
uv_toml = _toml(
    rf"(pip/)?({_PIP_KEYS}|index-strategy|allow-insecure-host)"
    r"|(pip/)?index/(name|url|default|explicit|format)"
)


def pip_conf(text: str) -> str:
    """Keep the indexes of each section."""
    settings = configparser.RawConfigParser()
    try:
        settings.read_string(text)
    except configparser.Error as error:
        raise ValueError from error
    return "".join(
        f"[{section}]\n{''.join(lines)}"
        for section in settings.sections()
        if (
            lines := [
                f"{key} = {without_credentials(' '.join(value.split()))}\n"
                for key, value in settings.items(section)
                if re.fullmatch(_PIP_KEYS, key.replace("_", "-").removeprefix("--"))
            ]
        )
    )


def maven_settings(text: str) -> str:
    """Keep the mirrors, and the profiles with their repositories."""
    from xml.etree import ElementTree  # large, and few owners have Maven

    def kept(element: ElementTree.Element, path: str) -> list[ElementTree.Element]:
        children = []
        for child in element:
            copy = ElementTree.Element(child.tag.rpartition("}")[2])
            copy.extend(kept(child, f"{path}{copy.tag}/"))
            if _MAVEN_KEYS.fullmatch(path + copy.tag):
                copy.text = without_credentials((child.text or "").strip())
            if len(copy) or copy.text:
                children.append(copy)
        return children

    settings = ElementTree.Element("settings")
    try:
        settings.extend(kept(ElementTree.fromstring(text), ""))
    except ElementTree.ParseError as error:
        raise ValueError from error
    return ElementTree.tostring(settings, "unicode")


def gradle_script(text: str) -> str:
    """A script cannot be cut down, so one that names a repository gives one that stops the build.

    Groovy and Kotlin both read it.
    """
    if not re.search(r"(?i)repositor(y|ies)", text):
        return ""
    words = "An init script of the owner names a repository, and is not granted to this clone."
    return f'java.util.Objects.requireNonNull(System.getProperty("not.granted"), "{words}")\n'
