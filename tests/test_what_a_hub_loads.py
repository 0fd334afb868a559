import subprocess
import sys


def test_a_hub_loads_no_driver_and_nothing_that_only_draws_in_a_terminal():
    script = "import sys, shadowclone_hub.cli.hub.first_run; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    drivers = {f"shadowclone_hub.agents.{kind}.driver" for kind in ("acp", "claude", "codex")}
    assert "shadowclone_hub.serve" in loaded
    assert not loaded & {*drivers, "shadowclone_hub.runner", "PIL", "rich", "segno"}
