"""Finds and ends what a made-up user has started, by the HOME that each process has."""

import contextlib

import psutil


def home_of(process):
    return process.environ().get("HOME", "")


def processes_in(folder, home_of=home_of):
    """Find the live processes whose home is in this folder, detached ones included."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if home_of(process).startswith(f"{folder}/"):
                found.append(process)
    return found


def kill_all(find):
    """Kill what `find` gives, again and again, since a runner that ends starts the next one."""
    while left := find():
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
