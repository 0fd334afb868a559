"""The commands of Go, Cargo, Maven, Gradle, Bundler and make."""

import posixpath
import re
import shlex

from shadowclone_hub.workspaces.finding.project import Commands, Project
from shadowclone_hub.workspaces.found_setup import FAILURE_MARK
from shadowclone_hub.workspaces.stacks import BUNDLER, CARGO, GO, GRADLE, MAKE, MAVEN


async def find_go(project: Project) -> Commands | None:
    """Find the commands of the Go module or workspace that holds the folder."""
    module = next((each for each in project.upwards() if each.has("go.mod", "go.work")), None)
    if module is None or not project.files(r".*\.go"):
        return None
    packages = ["./..."]
    if not module.has("go.mod"):  # `./...` matches nothing outside a module
        used = re.findall(r"(?m)^\s*(?:use\s+)?(\./[^\s\0]+)", await project.text("go.work"))
        packages = [f"./{posixpath.normpath(folder)}/..." for folder in used] or packages
    setup = () if module.has("vendor/modules.txt") else ("go mod download",)
    return Commands(GO, "go", setup, f"go test {shlex.join(packages)}")


async def find_cargo(project: Project) -> Commands | None:
    """Find the commands of a Cargo package or workspace."""
    if not project.has("Cargo.toml"):
        return None
    is_workspace = "workspace" in await project.toml("Cargo.toml")
    check = "cargo test --workspace" if is_workspace else "cargo test"
    return Commands(CARGO, "cargo", ("cargo fetch",), check)


async def find_java(project: Project) -> Commands | None:
    """Find the commands of Maven or Gradle.

    They fetch what runs the tests only when they run them, so the setup does that.
    """
    if project.has("pom.xml"):
        program, needs = _wrapper(project, "mvnw", "mvn")
        root = [each for each in project.upwards() if each.has("pom.xml")][-1]
        test = f"{program} -B test"
        if root is not project:  # a module, which needs its siblings built
            pom = f"{project.path_to(root)}/pom.xml"
            test += f" -f {pom} -pl {shlex.quote(root.path_to(project))} -am"
        setup = _may_fail(f"{test} --fail-at-end -Dmaven.test.failure.ignore=true")
        return Commands(MAVEN, needs, (setup,), test)
    if project.files(r"(build|settings)\.gradle(\.kts)?"):
        program, needs = _wrapper(project, "gradlew", "gradle")
        test = f"{program} --no-daemon test"
        return Commands(GRADLE, needs, (_may_fail(f"{test} --continue"),), test)
    return None


def _may_fail(step: str) -> str:
    """Let a step fail, since a clone may be there to mend the build, and keep no copy then."""
    return f"({step} || touch ~/{FAILURE_MARK})"


def _wrapper(project: Project, wrapper: str, program: str) -> tuple[str, str]:
    """Return the way to run the project's own wrapper or else the program, and what that needs."""
    for around in project.upwards():
        if around.has(wrapper):
            path = f"{project.path_to(around)}/{wrapper}"
            return (path if around.is_executable(wrapper) else f"sh {path}"), "java"
    return program, program


async def find_bundler(project: Project) -> Commands | None:
    """Find the commands of a Ruby project or a Jekyll site."""
    if not project.has("Gemfile"):
        return None
    is_rails = project.has("bin/rails")
    manifests = ["Gemfile", "Gemfile.lock", *project.files(r"[^/]+\.gemspec")]
    gems = "\n".join([await project.text(path) for path in manifests])
    check = await _ruby_tests(project, gems, is_rails=is_rails)
    preview = None
    if is_rails:
        preview = "bundle exec rails server -b 127.0.0.1 -p $PORT -P /tmp/rails.pid"
    elif project.has("_config.yml") and re.search("jekyll|github-pages", gems):
        preview = "bundle exec jekyll serve --port $PORT"
    if not (preview or project.files(r".*\.(rb|gemspec)")):
        return None  # it only pins a tool, such as CocoaPods in a React Native app
    # The system's folder of gems is read-only. The setting goes into the clone's own home.
    setup = ("bundle config set --global path vendor/bundle", "bundle install")
    return Commands(BUNDLER, "bundle", setup, check, preview)


async def _ruby_tests(project: Project, gems: str, *, is_rails: bool) -> str | None:
    """Return the command for the tests. Minitest has specs too, so RSpec's need its gem."""
    if project.files(r"spec/.*_spec\.rb") and ("rspec" in gems or project.has(".rspec")):
        return "bundle exec rspec"
    tests = project.files(r"(test|spec)/(.*/)?((test|spec|tc)_\w+|\w+_(test|spec))\.rb")
    if not (tests and project.has("Rakefile")):
        return None
    if is_rails:
        return "bundle exec rails test"
    names_spec = (
        r"""(?m)^\s*(task|\S*TestTask\.(new|create))[ (]+(:spec|["']spec["']|spec:)(?!\w)"""
    )
    is_spec = all(path.startswith("spec/") for path in tests)
    task = "spec" if is_spec and re.search(names_spec, await project.text("Rakefile")) else "test"
    return f"bundle exec rake {task}"


async def find_make(project: Project) -> Commands | None:
    """Find a Makefile's target for tests."""
    for name in ("GNUmakefile", "makefile", "Makefile"):  # in make's own order
        if project.has(name):
            rules = re.findall(r"(?m)^([\w -]+)::?(?![:=])", await project.text(name))
            targets = " ".join(rules).split()
            # Beside one of the others, `tests` often only builds them.
            target = next((each for each in ("test", "check", "tests") if each in targets), None)
            return Commands(MAKE, "make", check=f"make {target}") if target else None
    return None
