"""The commands found for projects that are laid out as well-known ones are."""

import pytest

from tests.cli.test_finding import added, owner, package  # noqa: F401

BUNDLE = "bundle config set --global path vendor/bundle && bundle install"
POETRY = "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"
GEM = {"Gemfile": 'source "https://gems.example"\ngemspec\n', "lib/kettle.rb": ""}
POEM = """[tool.poetry]
name = "Tea-Kettle"
[tool.poetry.dependencies]
python = "^3.9"
steam = { version = "^7", optional = true }
[tool.poetry.extras]
whistle = ["steam"]
[tool.poetry.dev-dependencies]
pytest = "^8"
[build-system]
requires = ["poetry-core"]
"""
PYTEST = {"poetry.lock": "", "tests/test_boil.py": ""}
C_LIBRARY = """PREFIX ?= /usr/local
system := $(shell uname -s 2>/dev/null)
.PHONY: all tests clean
all: static tests
%.o: %.c
\t$(CC) -c $<
tests: $(PROGRAMS)
"""

SHAPES = {
    "Maven with its wrapper, beside Gradle": (
        {"pom.xml": "<project/>", "mvnw": "", "build.gradle": "", "gradlew": ""},
        (
            "(sh ./mvnw -B test --fail-at-end -Dmaven.test.failure.ignore=true"
            " || touch ~/.setup-incomplete)",
            "sh ./mvnw -B test",
            None,
        ),
    ),
    "Gradle, with only settings at the top": (
        {"settings.gradle": "include 'core'\n", "core/build.gradle": ""},
        (
            "(gradle --no-daemon test --continue || touch ~/.setup-incomplete)",
            "gradle --no-daemon test",
            None,
        ),
    ),
    "a gem whose tests are test/spec_*.rb": (
        GEM | {"Rakefile": "task :test do\nend\n", "test/spec_boil.rb": ""},
        (BUNDLE, "bundle exec rake test", None),
    ),
    "a gem with Minitest's specs": (
        GEM | {"Rakefile": "Rake::TestTask.new(:spec)\n", "spec/boil_spec.rb": ""},
        (BUNDLE, "bundle exec rake spec", None),
    ),
    "a gem with RSpec in its gemspec, and a page on GitHub": (
        GEM
        | {"kettle.gemspec": 's.add_development_dependency "rspec"', "spec/boil_spec.rb": ""}
        | {"_config.yml": "theme: plain\n"},
        (BUNDLE, "bundle exec rspec", None),
    ),
    "a Jekyll site": (
        {"Gemfile": 'gem "github-pages"\n', "_config.yml": ""},
        (BUNDLE, None, "bundle exec jekyll serve --port $PORT"),
    ),
    "React Native, whose Gemfile is for CocoaPods": (
        package({"test": "jest"}) | {"package-lock.json": "{}", "Gemfile": "gem 'cocoapods'\n"},
        ("npm ci", "npm test", None),
    ),
    "Yarn 3, kept in the repository": (
        package({"test": "vitest --run"})
        | {".yarnrc.yml": "yarnPath: .yarn/releases/yarn.cjs\n", "yarn.lock": "__metadata:\n"},
        ("yarn install --immutable", "CI=true yarn test", None),
    ),
    "a Poetry library": (
        PYTEST | {"pyproject.toml": POEM, "tea_kettle/__init__.py": ""},
        (POETRY, "poetry run python -m pytest", None),
    ),
    "a Poetry application": (
        PYTEST | {"pyproject.toml": POEM, "app/boil.py": ""},
        (f"{POETRY} --no-root", "poetry run python -m pytest", None),
    ),
    "make, whose `tests` only builds them": (
        {"Makefile": f"{C_LIBRARY}check: tests\n\t./boil\n"},
        (None, "make check", None),
    ),
    "make, with no tests": ({"Makefile": "all: demo\nclean:\n\trm demo\n"}, (None, None, None)),
}


@pytest.mark.parametrize(("files", "commands"), SHAPES.values(), ids=SHAPES)
def test_each_shape_has_its_commands(owner, files, commands):  # noqa: F811
    repository = added(owner, owner.repository(files=files))
    assert (repository["setup"], repository["check"], repository["preview"]) == commands
