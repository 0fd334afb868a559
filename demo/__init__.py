"""A hub to try, with made-up projects and a scripted agent. `nox -s demo` runs it."""
