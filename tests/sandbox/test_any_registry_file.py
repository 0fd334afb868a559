"""However a registry's settings are spoilt or saved, the copy has no credential of theirs."""

import contextlib
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.base.text import decode
from shadowclone_hub.sandbox import registry_formats as formats
from shadowclone_hub.sandbox import unclear_addresses
from shadowclone_hub.sandbox.managers import stand_in_files
from shadowclone_hub.sandbox.registry_urls import UNCLEAR, without_credentials
from tests.support.fuzzing import mangled

SECRET = "hunter2hunter2"
# Each has an address, and a credential under a key of its own.
FILES = {
    formats.npmrc: "//r.example/:_authToken={secret}\n@a:registry={url}\n",
    formats.yarnrc: '_authToken "{secret}"\nregistry "{url}"\n',
    formats.go_env: "GOAUTH={secret}\nGOPROXY={url},direct\n",
    formats.gradle_properties: "repoPassword={secret}\nrepoUrl={url}\n",
    formats.yarnrc_yml: "npmScopes:\n  a:\n    npmAuthToken: {secret}\n"
    '    npmRegistryServer: "{url}"',
    formats.pnpm_yaml: "token: {secret}\nregistries:\n  default: {url}\n",
    formats.bunfig: '[install.scopes]\na = {{ token = "{secret}", url = "{url}" }}\n',
    formats.cargo_config: '[registries.a]\ntoken = "{secret}"\nindex = "sparse+{url}"\n',
    formats.uv_toml: '[[index]]\npassword = "{secret}"\nurl = "{url}"\n',
    formats.pip_conf: "[global]\nproxy = {secret}\nindex-url = {url}\n",
    formats.maven_settings: "<settings><servers><server><password>{secret}</password></server>"
    "</servers><mirrors><mirror><url>{url}</url></mirror></mirrors></settings>",
}
trims = st.sampled_from(list(FILES))


@settings(max_examples=100)
@given(trims, st.data())
def test_a_spoilt_file_gives_no_credential(trim, data):
    good = FILES[trim].format(secret=SECRET, url="https://r.example/all")
    text = decode(data.draw(mangled(good.encode())))
    with contextlib.suppress(ValueError):  # then the clone gets no copy
        assert SECRET not in trim(text)


def copy_with(trim, password):
    return trim(FILES[trim].format(secret="none", url=f"https://me:{password}@r.example/all"))


marks = st.text("a1@:/?#,|=+!$%; ", max_size=4)


@settings(max_examples=100)
@given(trims, marks)
def test_an_address_keeps_its_host_and_loses_an_escaped_password(trim, marks):
    copy = copy_with(trim, quote(f"{SECRET}{marks}{SECRET}", safe=""))
    assert "https://r.example/all" in copy


@settings(max_examples=100)
@given(trims, st.sampled_from([SECRET, "20270102"]), marks.filter(lambda text: " " not in text))
def test_no_part_of_a_pasted_password_is_kept(trim, part, marks):
    copy = copy_with(trim, f"{part}{marks}{part}")
    assert part not in copy
    assert "https://r.example/all" in copy or UNCLEAR in copy


@pytest.mark.parametrize(
    ("address", "kept"),
    [
        ("https://me@work.example:a/b@r.example/", "https://r.example/"),
        ("https://me:a@b@r.example:8443/?key=c", "https://r.example:8443/"),
        ("https://r.example?key=a@b", "https://r.example"),
        (
            "https://me:a@a.example,https://me:b@b.example|off",
            "https://a.example,https://b.example|off",
        ),
        ("https://me:a@b/c@r.example/", UNCLEAR),
        ("https://first.last:123/c@r.example/", UNCLEAR),
        ("https://to/ken@r.example/", UNCLEAR),
        ("https://me:a b@r.example/", UNCLEAR),
        ("https://me:a://b@r.example/", "https://r.example/"),
        ("https://a.example,https://me:1/c@r.example,direct", UNCLEAR),
    ],
)
def test_an_address_is_cut_only_where_that_is_certain(address, kept):
    assert without_credentials(address) == kept


@pytest.mark.parametrize(
    "address",
    [
        "https://r.example/feed@Local/",
        "https://r.example:8443/%40scope/",
        "http://localhost:4873/@scope/",
        "https://[::1]:8443/@scope/",
        "https://a.example,https://b.example:1|https://r.example/@scope",
        "https://${env.HOST}:${env.PORT}/all",
        "file:///home/me@work/wheels",
    ],
)
def test_an_address_with_no_login_stays(address):
    assert without_credentials(address) == address


@pytest.mark.parametrize("name", [".npmrc", ".nvm/versions/node/v22/etc/npmrc"])
def test_the_owner_is_told_which_file_has_an_unclear_address(machine, name):
    machine.write({name: f"registry=https://me:1/{SECRET}@r.example/"})
    [sentence] = unclear_addresses(machine.policy())
    assert f"--readable {machine.home / name}" in sentence
    assert not unclear_addresses(machine.policy(readable=[str(machine.home / name)]))


def test_the_owner_is_told_which_variable_has_an_unclear_address(machine):
    given = {"PIP_INDEX_URL": f"https://me:1/{SECRET}@r.example/"}
    machine.environ |= given
    [sentence] = unclear_addresses(machine.policy())
    assert "--env PIP_INDEX_URL" in sentence
    assert not unclear_addresses(machine.policy(variables=given))


@pytest.mark.parametrize(
    "setting",
    [
        f'[tools]\n"cargo:https://me:{SECRET}@git.example/a" = "1"',
        f'[alias]\na = "asdf:https://{SECRET}@git.example/a"',
        f'[tools]\na = [{{ version = "1", install_env = {{ TOKEN = "{SECRET}" }} }}]',
    ],
)
def test_mises_tools_come_without_their_logins(machine, setting):
    machine.write({".config/mise/config.toml": setting})
    [copy] = stand_in_files(machine.policy()).values()
    assert copy
    assert SECRET not in copy
