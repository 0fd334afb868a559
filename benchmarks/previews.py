"""A preview on a joined node, through a real hub. Exits 1 if a limit is missed."""

import contextlib
import shutil
import socket
import statistics
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.speed import Row, main
from tests.previews.apps import VITE_FILES, vite_options
from tests.support.browser import chromium
from tests.support.commands import add_project, join
from tests.support.owner import Owner
from tests.support.previews import Caller, enter
from tests.support.programs import PROGRAMS, program
from tests.support.waiting import until

MODULES = 200
ROUNDS = 9
SMALL_MB = 20
LARGE_MB = 200
_IMPORTS = "".join(f'import "./m{number}.js";\n' for number in range(MODULES))
FILES = VITE_FILES | {
    ".gitignore": "node_modules\npublic\n",
    "main.js": f'{_IMPORTS}document.querySelector("h1").textContent = "Loaded";\n',
    **{f"m{n}.js": f"export const words{n} = {['a word'] * 200};\n" for n in range(MODULES)},
}


def direct_vite(stack, project):
    """Start the same Vite on the checkout, as the owner would, and return its address."""
    shutil.copytree(PROGRAMS / "previews" / "node_modules", project / "node_modules", symlinks=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    argv = [program("node"), "node_modules/vite/bin/vite.js", "--host=127.0.0.1", f"--port={port}"]
    vite = subprocess.Popen(argv, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stack.callback(vite.kill)
    next(line for line in vite.stdout if b"ready" in line)
    return f"http://127.0.0.1:{port}/"


def cpu_seconds():
    """Sum the time of all that this benchmark has started: the browser, the servers and ours."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def load(page, url):
    """Load the page with an empty cache, and return the milliseconds and those of CPU."""
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    cpu_before = cpu_seconds()
    began = time.perf_counter()
    page.goto(url)
    page.get_by_role("heading", name="Loaded").wait_for()
    return (time.perf_counter() - began) * 1000, (cpu_seconds() - cpu_before) * 1000


def page_rows(stack, folder, url, direct):
    browser = stack.enter_context(chromium(folder))
    page = browser.new_page()
    page.goto(url)
    with page.expect_navigation():
        page.get_by_role("button", name="Open").click()
    through = page.url
    _warm, *rounds = [(*load(page, through), *load(page, direct)) for _ in range(ROUNDS + 1)]
    ms, cpu, direct_ms, direct_cpu = map(statistics.median, zip(*rounds, strict=True))
    yield Row(f"A page of {MODULES} modules beside Vite itself, ms", ms, direct_ms, at_most=3)
    yield Row("The same, CPU ms of every process", cpu, direct_cpu, at_most=3)
    browser.close()


def download(browser, hub, megabytes):
    """Fetch a file, and return the hub's highest resident set so far, in MB."""
    path = f"/{megabytes}.bin"
    size = megabytes * 10**6
    until(lambda: browser.head(path).headers.get("Content-Length") == str(size), "the file")
    with browser.stream("GET", path) as answer:
        time.sleep(2)  # a reader that is behind must not make the hub hold the rest
        assert sum(map(len, answer.iter_raw())) == size
    status = Path(f"/proc/{hub.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure(folder):
    with contextlib.ExitStack() as stack:
        desk, laptop = (
            stack.enter_context(contextlib.closing(Owner(folder / name)))
            for name in ("desk", "laptop")
        )
        project = add_project(laptop, laptop.repository(files=FILES), "sandboxed")
        laptop.set_up("repo", "add", project, *vite_options())
        hub = desk.serve()
        phone = stack.enter_context(Caller.of(desk, desk.url))
        join(laptop, "laptop", desk, desk.url)
        laptop.spawn("link")
        phone.wait_for_node("laptop")
        files = "; ".join(f"truncate -s {mb}MB public/{mb}.bin" for mb in (SMALL_MB, LARGE_MB))
        id = phone.finish(f"run: mkdir public; {files}")
        browser = enter(phone.url_of_running(id))
        small = download(browser, hub, SMALL_MB)
        large = download(browser, hub, LARGE_MB)
        title = f"The hub's highest memory, MB, {LARGE_MB} MB sent beside {SMALL_MB}"
        yield Row(title, large, small, at_most=1.05)
        yield from page_rows(stack, folder, phone.url_of_running(id), direct_vite(stack, project))


if __name__ == "__main__":
    main(measure)
