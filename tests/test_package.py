import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    install = ["-m", "uv", "pip", "install", "--no-deps", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, *install, Path(__file__).parents[1]], check=True)
    installed = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], text=True, **installed)

    assert str(tmp_path) in python("-c", "import harness.recipe as r; print(r.BUNDLED)")
    small = ["train.steps=2", "evaluate.samples=4", "decode.max_tokens=5", "run.dir=run"]
    python("-m", "accelerate.commands.launch", "-m", "harness.run", "recipe=wavenet", *small)
    assert (tmp_path / "run/report.html").exists()
    assert (tmp_path / "site/harness/serving/templates/page.html").exists()
