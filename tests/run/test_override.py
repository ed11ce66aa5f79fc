"""What differs from the specs on one machine."""

import json
import re
from pathlib import Path

import pytest

from ci_gen.spec.places import override_path
from tests.helpers import ids

SITE = """\
hosts:
  cpu: {labels: cpu}
  site: {labels: site, modules: absent-gcc, requires: {commands: absent-cc}, env: {WHERE: site}}
  spare: {labels: spare}
"""


@pytest.fixture
def project(repo):
    steps = "paths: src/**\nsteps: [{run: 'echo \"on $WHERE\"'}]\n"
    repo.specs(SITE, a=f"{steps}host: site\nmodules: absent-cuda", b=f"{steps}host: cpu").generate().commit("src/a.c")
    return repo


def override(repo, text):
    path = override_path(repo.root)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_doing_as_the_refusal_says_lets_the_run_go_on(project):
    said = project.run("ci-run", "a", status=1).stdout
    path = Path(re.search(r"` in (\S+)", said)[1])
    assert path == override(project, "\n".join(re.findall(r"`((?:hosts|suites): .*?)`", said)))
    said = project.run("ci-run", "a", status=1).stdout
    assert 'write `hosts: {"site": {requires: {}}}`' in said
    override(project, "hosts: {site: {modules: [], requires: {}}}\nsuites: {a: {modules: }}")
    assert f"differs from its spec by {path}" in project.run("ci-run", "a").stdout


def test_it_is_no_change_and_reaches_no_generated_file_nor_other_job(project):
    path = override(
        project, "hosts: {site: {modules: [], requires: {}, env: {WHERE: laptop}}}\nsuites: {a: {modules: []}}"
    )
    project.run("ci-gen", "--check")
    assert (project.git("status", "--porcelain"), ids(project.json("ci-run"))) == ("", [])
    assert f"overridden: a: {path}" in project.run("ci-run", "--all", "-n").stdout
    done = project.run("ci-run", "--all", "-v", "--format", "json")
    jobs = json.loads(done.stdout)["jobs"]
    assert [(job["id"], job["override"]) for job in jobs] == [("a", str(path)), ("b", "")]
    assert ("on laptop" in done.stderr, jobs[0]["inputs"]) == (True, "")
    project.run(".github/ci-gen/scripts/a.sh", status=1)


def test_its_job_has_no_digest_to_be_reused_by(project, tmp_path):
    override(project, "hosts: {cpu: {env: {WHERE: laptop}}}")
    project.run("ci-run", "b", "--keep", "--results", tmp_path / "first")
    (tmp_path / "brief.json").write_text('{"inputs": {"b": "0123"}}')
    for home, inputs in ((tmp_path / "first/.ci-run/work/home", ""), (project.root / ".github/ci-gen", "0123")):
        options = ["--home", home, "--brief", tmp_path / "brief.json", "--results", tmp_path / "second"]
        project.run(".github/ci-gen/ci-job", "b", *options)
        assert [job["inputs"] for job in project.json("ci-report", "results", tmp_path / "second")["jobs"]] == [inputs]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site: {module: []}", "2:10: error: unknown key 'module'"),
        ("sight: {modules: []}", "2:3: error: unknown host 'sight'"),
        ("site: {gpu-vendor: acme}", "2:22: error: 'gpu-vendor' cannot be 'acme'"),
        ("site: {offline: false}", "2:10: error: an override cannot change 'offline'"),
        ("site: {setup: '${{ vars.X }}'}", "2:17: error:"),
        ("site: [", "error: invalid YAML"),
    ],
)
def test_a_bad_override_is_located(project, text, message):
    path = override(project, f"hosts:\n  {text}\n  spare:\n")
    errors = project.run("ci-run", "a", status=2).stderr
    assert (f"{path}:" in errors, message in errors) == (True, True), errors


def test_a_gpu_suite_can_do_without_its_gpu(repo):
    repo.specs(a="paths: src/**\nhost: cpu\ngpus: 1\nsteps: {run: 'true'}").commit("src/a.c")
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    assert "CUDA_VISIBLE_DEVICES=''" in repo.run("ci-run", "a", env=no_gpu, status=1).stdout
    override(repo, "suites: {a: {gpus: 0}}")
    assert "differs from its spec" in repo.run("ci-run", "a", env=no_gpu).stdout


def test_a_local_pass_is_reused_until_an_input_changes(project, tmp_path):
    project.git("switch", "-qc", "topic")
    project.write({"src/a.c": "edited"}).run("ci-run", "b", "--results", tmp_path / "results")
    assert ids(project.plan("--passed", tmp_path / "results")) == ["a"]
    assert ids(project.write({"src/a.c": "again"}).plan("--passed", tmp_path / "results")) == ["a", "b"]
