"""However a registry's settings are spoilt or saved, the copy has no credential of theirs."""

import contextlib
import re
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowclone_hub.base.text import decode
from shadowclone_hub.sandbox import registry_formats as formats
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


@settings(max_examples=100)
@given(trims, st.text("a@:/?#,|=+!$%; ", max_size=3), st.booleans())
def test_an_address_keeps_its_host_and_loses_any_password(trim, marks, is_escaped):
    password = f"{SECRET}{marks}{SECRET}"
    if is_escaped or re.search(" |@.*/", marks):  # which no reader could tell from the host
        password = quote(password, safe="")
    copy = trim(FILES[trim].format(secret="none", url=f"https://me:{password}@r.example/all"))
    assert SECRET not in copy
    assert "https://r.example/all" in copy


@pytest.mark.parametrize(
    "address",
    [
        "https://r.example:8443/@scope/",
        "https://[::1]:8443/@scope/",
        "https://r.example/feed@Local/",
        "https://a.example,https://b.example:1|https://r.example/@scope",
    ],
)
@pytest.mark.parametrize("login", ["", "me@work.example:a/b@"])
def test_an_at_sign_in_a_path_is_no_login(address, login):
    assert formats.without_credentials(address.replace("://", f"://{login}")) == address
