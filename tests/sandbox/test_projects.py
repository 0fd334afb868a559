"""Real package managers find in a later setup what an earlier one fetched."""

import pytest

from tests.support import projects

pytestmark = pytest.mark.programs


@pytest.mark.parametrize("name", projects.NAMES)
async def test_a_later_setup_downloads_no_package_again(machine, tmp_path, name):
    machine.environ |= projects.environ()
    with projects.registry(tmp_path / "registry") as registry:
        project = projects.project(name, registry)
        for clone in ("first", "second"):
            machine.write(project.files, machine.policy(clone).workspace)
        await machine.setup(project.setup)
    offline = {"UV_OFFLINE": "1", "npm_config_offline": "true", "CARGO_NET_OFFLINE": "true"}
    with pytest.raises(AssertionError):
        await machine.setup(project.setup, "second", variables=offline, cache=tmp_path / "empty")
    await machine.setup(project.setup, "second", variables=offline)
