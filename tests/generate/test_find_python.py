"""The action that names a Python for the runtime in a `github.container`."""

import hashlib
import http.server
import json
import shutil
import sys
import tarfile
import threading
from functools import partial

import pytest
from ruamel.yaml import YAML

from tests.tools.system import merged, program

SPEC = "paths: a/**\nhost: cpu\ngithub: {container: bare}\nsteps: [run: echo hello]\n"
ACTION = ".github/ci-gen/python"


@pytest.fixture
def build(tmp_path):
    """An archive that is laid out as python-build-standalone's, on a loopback server."""
    link = tarfile.TarInfo("python/bin/python3")
    link.type, link.linkname = tarfile.SYMTYPE, sys._base_executable
    with tarfile.open(tmp_path / "python.tar.gz", "w:gz") as archive:
        archive.addfile(link)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        digest = hashlib.sha256((tmp_path / "python.tar.gz").read_bytes()).hexdigest()
        yield {"url": f"http://127.0.0.1:{server.server_port}/python.tar.gz", "sha256": digest}
        server.shutdown()


def find(repo, tmp_path, build, **programs):
    """Run the action with only tar and these programs on PATH. The result, and what it wrote to $GITHUB_ENV."""
    (tmp_path / "bin").mkdir()
    for name, target in (programs | {"tar": shutil.which("tar")}).items():
        (tmp_path / "bin" / name).symlink_to(target)
    (tmp_path / "env").touch()
    env = {"PATH": tmp_path / "bin", "RUNNER_TEMP": tmp_path, "GITHUB_ENV": tmp_path / "env"}
    env["INPUT_BUILDS"] = json.dumps({"x64": build, "arm64": build})
    done = merged([program("node"), repo.specs(a=SPEC).generate().root / ACTION / "main.mjs"], env=env)
    return done, (tmp_path / "env").read_text()


def test_the_images_own_python_is_taken_past_an_old_one(repo, tmp_path, build):
    done, written = find(repo, tmp_path, build, python3=shutil.which("false"), **{"python3.11": sys._base_executable})
    assert (done.returncode, written) == (0, f"CI_PYTHON={tmp_path}/bin/python3.11\n")


def test_without_one_a_python_is_fetched_and_runs_the_script(repo, tmp_path, build):
    done, written = find(repo, tmp_path, build)
    assert done.returncode == 0 and written.startswith(f"CI_PYTHON={tmp_path}/ci-python-")
    assert "hello" in repo.run(".github/ci-gen/scripts/a.sh", env=dict([written.strip().split("=")])).stdout


@pytest.mark.parametrize(("key", "why"), [("sha256", "SHA-256"), ("url", "HTTP 404")])
def test_a_wrong_download_fails_with_the_remedy(repo, tmp_path, build, key, why):
    done, written = find(repo, tmp_path, build | {key: build[key] + "0"})
    assert (done.returncode, written) == (1, "") and why in done.stdout and "host's `python`" in done.stdout
    assert not list(tmp_path.glob("ci-python-*"))


def test_a_runner_can_run_the_action(repo, act):
    steps = ["uses: actions/checkout@v4", f"uses: ./{ACTION}", """run: '"$CI_PYTHON" -c "print(6 * 7000)"'"""]
    text = f"on: push\njobs: {{j: {{runs-on: self-hosted, steps: [{', '.join(steps)}]}}}}"
    repo.specs(a=SPEC).generate().write({".github/workflows/own.yml": text}).commit()
    run = act(repo.root, "push", {}, workflow=".github/workflows/own.yml")
    assert run.returncode == 0 and "42000" in run.stdout, run.stdout


def test_the_action_is_there_only_for_those_who_need_it(repo):
    repo.specs(a=SPEC + "checkout: false\n").generate()
    (job,) = YAML(typ="safe").load(repo.read(".github/workflows/a_component.yml"))["jobs"].values()
    assert job["steps"][1]["uses"] == f"./.ci-gen/{ACTION}" and "mv .ci-gen" in job["steps"][2]["run"]
    repo.specs(a=SPEC.replace("github: {container: bare}\n", "")).generate()
    assert not (repo.root / ACTION).exists()
