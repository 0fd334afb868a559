"""Each tool asks the owner's registry for a private name, and has none of their credentials."""

from http.server import BaseHTTPRequestHandler

import pytest

from shadowclone_hub.sandbox import missing_registry_files, open_sandbox, registry_formats
from tests.sandbox.machine import attempt
from tests.support import projects
from tests.support.probes import Site
from tests.support.programs import program

pytestmark = pytest.mark.programs

SECRET = "k8Zq2xV7pL4mW9cR"
POM = """<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
<parent><groupId>acme</groupId><artifactId>private</artifactId><version>1</version></parent>
</project>"""
CRATE = '[package]\nname = "app"\nedition = "2021"\n[dependencies]\nprivate = "1"\n'
NPMRC = "\ufeff@acme:registry = {url}\r\n//{host}/:_authToken={secret}\r\n"
# The owner's file, its text, the project's files, and a command that needs a private package.
TOOLS = {
    "npm": (".npmrc", NPMRC, {}, "npm view @acme/private"),
    "pnpm": (".config/pnpm/rc", NPMRC[1:], {"package.json": "{}"}, "pnpm add @acme/private"),
    "pip": (
        ".config/pip/pip.conf",
        "[global]\nindex_url = http://me:{secret}@{host}/\n",
        {},
        "python3 $(echo /usr/share/python-wheels/pip-*.whl)/pip download --no-input private",
    ),
    "uv": (
        ".config/uv/uv.toml",
        '[[index]]\nurl = "http://me:{secret}@{host}/"\ndefault = true\n',
        {"needs.in": "private"},
        "uv pip compile needs.in",
    ),
    "cargo": (
        ".cargo/config.toml",
        '[source.crates-io]\nreplace-with = "own"\n'
        '[registries.own]\nindex = "sparse+{url}"\ntoken = "{secret}"\n',
        {"Cargo.toml": CRATE, "src/lib.rs": ""},
        "cargo fetch",
    ),
    "go": (
        ".config/go/env",
        "GOPROXY={url}{secret}\nGONOSUMDB=acme.test\n",
        {"go.mod": "module app\n"},
        "go get acme.test/private@v1.0.0",
    ),
    "maven": (
        ".m2/settings.xml",
        '<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><servers><server><id>own</id>'
        "<password>{secret}</password></server></servers><mirrors><mirror><id>own</id>"
        "<mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors></settings>",
        {"pom.xml": POM},
        "mvn -B validate",
    ),
}


class _Locked(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(machine):
    machine.environ |= projects.environ()
    with Site(handler=_Locked) as site:
        yield site


def with_maven(machine):
    machine.put_on_path(program("mvn").parent)
    machine.environ["JAVA_HOME"] = str(program("mvn").parents[1] / "lib/jvm")


async def fail(machine, script, **changes):
    """Return the output of a script that fails, and the hosts that it was refused."""
    async with open_sandbox(machine.policy(**changes)) as command_sandbox:
        finished = await attempt(command_sandbox, script)
    assert not finished.ok
    return finished.text + finished.stderr, command_sandbox.refused


@pytest.mark.parametrize("tool", TOOLS)
async def test_a_private_name_goes_to_the_owners_registry_alone(machine, registry, tool):
    name, text, files, script = TOOLS[tool]
    if tool == "maven":
        with_maven(machine)
    host = f"127.0.0.1:{registry.server_port}"
    machine.write({name: text.format(url=registry.url, host=host, secret=SECRET)})
    machine.write(files, machine.workspace)
    output, refused = await fail(machine, script, ports=[registry.server_port])
    assert registry.requests, output
    assert not refused
    assert SECRET not in (machine.policy().home / name).read_text()
    [phrase] = missing_registry_files(machine.policy(), script, output)
    assert f"--readable {machine.home / name}" in phrase


async def test_a_variable_names_the_registry_without_its_password(machine):
    machine.environ["PIP_INDEX_URL"] = f"https://me:{SECRET}@acme.test/simple"
    assert await machine.turn("echo $PIP_INDEX_URL") == "https://acme.test/simple"


@pytest.mark.parametrize("is_granted", [False, True])
async def test_a_file_that_a_variable_has_moved_is_in_its_usual_place(machine, is_granted):
    machine.environ["XDG_CONFIG_HOME"] = str(machine.home / "settings")
    machine.write({"settings/go/env": "GOPRIVATE=acme.test\nOTHER=1"})
    readable = [f"{machine.home}/settings/go/env"] if is_granted else []
    seen = await machine.turn("cat ~/.config/go/env", readable=readable)
    assert seen == "GOPRIVATE=acme.test" + "\nOTHER=1" * is_granted


async def test_a_setup_adds_to_the_copy_which_then_follows_the_owners_file(machine):
    machine.write({".npmrc": "registry=https://first.test/"})
    await machine.setup("echo more >> ~/.npmrc")
    assert await machine.turn("cat ~/.npmrc") == "registry=https://first.test/\nmore"
    machine.write({".npmrc": "registry=https://second.test/"})
    assert await machine.turn("cat ~/.npmrc") == "registry=https://second.test/"


async def test_no_copy_is_written_through_a_clones_symlink(machine):
    machine.write({"target/pip.conf": ""})
    await machine.turn(f"ln -s {machine.home}/target ~/.pip")
    machine.write({".pip/pip.conf": "[global]\nindex-url = https://acme.test/"})
    await machine.turn("true")
    assert (machine.home / "target/pip.conf").read_text() == ""


@pytest.mark.parametrize(
    ("trim", "text", "kept"),
    [
        ("npmrc", "registry=${OWN}", f"registry={registry_formats.NOWHERE}\n"),
        ("yarnrc", '"@a:registry" "https://a.test"\n_auth x', '"@a:registry" "https://a.test"\n'),
        (
            "yarnrc_yml",
            "npmScopes:\n    a:\n        npmAuthToken: x\n        npmRegistryServer: 'https://a.test'",
            '"npmScopes":\n  "a":\n    "npmRegistryServer": "https://a.test"\n',
        ),
        ("yarnrc_yml", "npmScopes: {a: {}}", f"npmRegistryServer: {registry_formats.NOWHERE}\n"),
        ("gradle_properties", "repoUrl=https://a.test\nrepoKey=x", "repoUrl=https://a.test\n"),
        ("gradle_script", "println 'Hello'", ""),
    ],
)
def test_only_the_registry_is_kept(trim, text, kept):
    assert getattr(registry_formats, trim)(text) == kept


async def test_maven_asks_for_its_host_beside_the_owners_options(machine):
    with_maven(machine)
    own = "<repositories><repository><id>central</id><url>https://acme.test/</url></repository>"
    machine.write(
        {"pom.xml": POM.replace("<parent>", f"{own}</repositories><parent>")}, machine.workspace
    )
    _, [refused] = await fail(machine, "mvn -B validate", variables={"MAVEN_OPTS": "-Xmx256m"})
    assert "--allow-host acme.test" in refused


async def test_only_yarn_is_shown_an_address_beside_the_loopback(machine):
    """Yarn 1 says that it is offline if it finds no other."""
    machine.put_on_path(program("node").parent)
    code = """const all = Object.values(require("os").networkInterfaces()).flat();
        console.log(all.some(({address}) => !["127.0.0.1", "::1"].includes(address)))"""
    machine.write({"yarn.js": code, "app.js": code}, machine.workspace)
    assert (await machine.turn("node yarn.js; node app.js")).split() == ["true", "false"]


async def test_node_uses_the_proxy_and_shows_only_the_projects_warnings(machine):
    machine.put_on_path(program("node").parent)
    code = """fetch(process.argv[1]); process.emitWarning("Its own");
        new (require("worker_threads").Worker)("console.error(`A thread`)", {eval: true})"""
    with Site("127.0.0.2") as site:
        output = await machine.turn(f"node -e '{code}' {site.url} 2>&1", allow_hosts=["127.0.0.2"])
    assert site.requests
    assert "Its own" in output
    assert "A thread" in output
    assert "Proxy" not in output
