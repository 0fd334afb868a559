"""A real Vite app and a real Django app, with default settings, for a repository each."""

import importlib.util
import shlex
from pathlib import Path

import pytest

from tests.support.previews import PYTHON, READABLE
from tests.support.programs import PROGRAMS, program

_MAIN = """
import { title } from "./title.js";
document.querySelector("h1").textContent = title;
import.meta.hot.accept("./title.js", (next) => {
  document.querySelector("h1").textContent = next.title;
});
"""
VITE_FILES = {
    ".gitignore": "node_modules\n",
    "package.json": '{"type": "module"}',
    "index.html": '<!doctype html><h1></h1><script type="module" src="/main.js"></script>',
    "main.js": _MAIN,
    "title.js": 'export const title = "Before";\n',
}
_SITE = """
import sys

from django.conf import settings
from django.core.management import execute_from_command_line
from django.db import connection
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template import RequestContext, Template
from django.urls import path

settings.configure(
    DEBUG=True,
    SECRET_KEY="for a test",
    ROOT_URLCONF=__name__,
    MIDDLEWARE=["django.middleware.csrf.CsrfViewMiddleware"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}},
)
PAGE = '''<h1>Guests</h1>{% for name in names %}<li>{{ name }}</li>{% endfor %}
<form method="post">{% csrf_token %}<input name="name"><button>Sign</button></form>'''


def guests(request):
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE IF NOT EXISTS guests (name)")
    if request.method == "POST":
        cursor.execute("INSERT INTO guests VALUES (%s)", [request.POST["name"]])
        return redirect(request.build_absolute_uri("/"))
    names = [name for (name,) in cursor.execute("SELECT name FROM guests").fetchall()]
    return HttpResponse(Template(PAGE).render(RequestContext(request, {"names": names})))


urlpatterns = [path("", guests)]
execute_from_command_line(sys.argv)
"""
DJANGO_FILES = {"manage.py": _SITE}


def vite_options():
    """The options of `repo add` for the Vite app. Its setup stands in for `npm ci`."""
    modules = PROGRAMS.resolve() / "previews" / "node_modules"
    if not modules.exists():
        pytest.skip("Vite is not installed; run `nox -s programs`")
    node = program("node")
    return [
        *("--setup", f"cp -R {shlex.quote(str(modules))} ."),
        *("--preview", f"{node} node_modules/vite/bin/vite.js --port $PORT"),
        *_readable(modules, node.parents[1]),
    ]


def django_options():
    """The options of `repo add` for the Django app."""
    packages = Path(importlib.util.find_spec("django").origin).resolve().parents[1]
    command = f"PYTHONPATH={packages} {PYTHON} -S manage.py runserver 127.0.0.1:$PORT"
    return ["--setup", "", "--preview", command, *_readable(packages)]


def _readable(*paths):
    return [word for path in (*paths, *READABLE) for word in ("--readable", str(path))]
