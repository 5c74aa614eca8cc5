"""infra/node/boot.sh, with stand-ins for the programs of the AMI."""

import subprocess
from pathlib import Path

import pytest

BOOT = Path(__file__).parents[2] / "infra/node/boot.sh"
PROGRAMS = {
    "aws": 'echo "aws $*" >>calls; echo job-1',
    "python3": "echo No space left on device; exit 1",
    "python": 'echo "python $*" >>calls',
    "cloud-init": 'echo "$2"',
    "sleep": "",
}
ENVIRONMENT = {
    "CLUSTER": "textgen",
    "BUCKET": "results",
    "ROLE": "node",
    "GROUP": "textgen-nodes",
    "METADATA_URL": "http://127.0.0.1:9",
}


@pytest.fixture
def boot(tmp_path):
    for name, script in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def calls():
        environment = ENVIRONMENT | {"PATH": f"{tmp_path}:/usr/bin:/bin"}
        subprocess.run([BOOT], cwd=tmp_path, env=environment, check=True)
        return (tmp_path / "calls").read_text().splitlines()

    return calls


def test_a_machine_that_cannot_install_says_why_and_empties_its_group(boot, tmp_path):
    *_, upload, shut_down = boot()
    assert "No space left" in (tmp_path / "install.log").read_text()
    assert upload.endswith("install.log s3://results/clusters/textgen/jobs/job-1/install-node.log")
    assert shut_down.endswith("--auto-scaling-group-name textgen-nodes --desired-capacity 0")


def test_a_restart_goes_straight_to_the_agent(boot, tmp_path):
    (tmp_path / "venv/bin").mkdir(parents=True)
    (tmp_path / "venv/bin/activate").touch()
    (tmp_path / "installed").touch()
    _, agent = boot()
    assert agent.startswith("python -m harness.cluster.node node --cluster textgen --job job-1 ")
