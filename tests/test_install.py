import os
import shutil
import subprocess
import sys

from tests.conftest import ROOT


def test_the_installed_package_runs_the_main_job_outside_the_checkout(project, encoder):
    source, installed = project.folder / "source", project.folder / "installed"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "checkpoints", "*.egg-info", "build"))
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", installed, source]
    subprocess.run(install, check=True)
    shutil.rmtree(source)
    script = "import runpy, selector; print(selector.__file__); runpy.run_module('selector.train', run_name='__main__')"
    settings = ["config=sample", *project.settings, f"model.name={encoder}", "trainer.max_epochs=1", "labels.trials=1"]
    done = subprocess.run(
        [sys.executable, "-c", script, *settings],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(installed))
    assert "too small to show a gain" in done.stdout
    assert (installed / "generation" / "sample" / "attempts.jsonl").exists()
    assert (project.out / "report.html").exists()
