"""The generated workflows, under the real validators."""

import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from ci_gen.generate.emit import dump
from ci_gen.runtime.select.match import Paths
from ci_gen.spec.patterns import compile_pattern
from tests.helpers import CHECKOUT, HOSTS, Repo

PYTHON = "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97"
GRID = "host: cpu\nmatrix: {d: [y, n], s: [w, o]}\nsteps: [{run: make}, {run: make test}]\n"


def workflow(repo, name="ci-gen"):
    return YAML(typ="safe").load(repo.read(f".github/workflows/{name}.yml"))


@pytest.fixture
def everything(tmp_path):
    return Repo(shutil.copytree(CHECKOUT / "tests/generate/everything", tmp_path / "everything"))


def crowd(repo, number, spec=GRID):
    repo.write({f"src/c{n}/x": "" for n in range(number)})
    return repo.specs(None, crowd=spec + "for-each: src/*")


@pytest.mark.parametrize("project", ["own", "example"])
def test_our_own_workflows_are_valid(project, generated_example, lint_workflows, tmp_path):
    root = CHECKOUT if project == "own" else generated_example.root
    copy = Repo(shutil.copytree(root / ".github", tmp_path / ".github").parent)
    copy.commit()  # actionlint follows called workflows only within a repository
    assert lint_workflows(copy.root) == []


@pytest.mark.parametrize("more", [0, 60])
def test_every_feature_is_valid(everything, lint_workflows, more):
    repo = (crowd(everything, more) if more else everything).generate()
    repo.commit()
    assert lint_workflows(repo.root) == []
    for path in (repo.root / ".github/workflows").iterdir():
        flow = workflow(repo, path.stem)
        assert flow["permissions"] == {"contents": "read"}
        for job in flow["jobs"].values():
            assert "uses" in job or job["timeout-minutes"] > 0
            assert job.get("strategy", {}).get("fail-fast", False) is False


def test_secrets_and_permissions_reach_only_their_jobs(everything):
    jobs = workflow(everything.generate())["jobs"]
    assert list(jobs["_3d_x"]["secrets"]) == ["LICENCE", "UPLOAD_KEY"]
    assert jobs["_3d_x"]["permissions"] == {"contents": "read", "checks": "write"}
    assert not jobs["cuda"].keys() & {"secrets", "permissions"}
    steps = workflow(everything, "3d.x_component")["jobs"]["mixed"]["steps"]
    names = [name for step in steps for name, value in step.get("env", {}).items() if "UPLOAD_KEY" in value]
    assert sorted(re.sub(r"\d", "N", name) for name in names) == ["CI_MASK_UPLOAD_KEY", "CI_STEP_N_KEY"]
    assert "secrets" not in everything.read(".github/ci-gen/scripts/3d.x-mixed.sh")


def test_whole_jobs_keep_their_types(everything):
    job = workflow(everything.generate(), "3d.x_component")["jobs"]["windows"]
    assert '{"os":["windows-latest"],"fast":[true,false]}' in job["strategy"]["matrix"]
    assert "failure()" not in job["if"]
    assert job["if"].endswith("&& (github.event_name == 'push' || github.event_name == 'schedule') }}")


@pytest.mark.parametrize(("components", "called"), [(50, 50), (51, 0)])
def test_at_most_50_workflows_are_called(repo, components, called):
    jobs = workflow(crowd(repo.specs(), components).generate())["jobs"]
    assert sum("uses" in job for name, job in jobs.items() if name != "select--commit") == called


def test_1000_components(repo, lint_workflows):
    crowd(
        repo.specs(), 1000, GRID.replace("[{run", f"[{{uses: {PYTHON}}}, {{run") + "split: {host: cpu, files: build}\n"
    ).generate()
    output = repo.root / "output"
    plan = repo.json(".github/ci-gen/ci-select", "--all", env={"GITHUB_ACTIONS": "true", "GITHUB_OUTPUT": output})
    matrices = json.loads(output.read_text().splitlines()[0].removeprefix("plan="))
    legs = {name: matrix["include"] for name, matrix in matrices.items()}
    assert sorted(leg["job"] for job in legs.values() for leg in job) == sorted(job["id"] for job in plan["jobs"])
    assert (len(plan["jobs"]), max(map(len, legs.values())) <= 256) == (8000, True)
    assert {"select", "select--commit", *legs, "gate"} == set(workflow(repo)["jobs"])
    for path in (repo.root / ".github").rglob("c[1-9]*"):  # all alike; one is enough for the validators
        path.unlink()
    repo.git("init", "-q")  # where actionlint looks for its configuration
    assert lint_workflows(repo.root) == []


def test_what_cannot_fit_is_refused(repo):
    values = [f"{n:0200}" for n in range(1500)]
    repo.specs(a=f"host: cpu\npaths: a\nsteps: {{run: x}}\nmatrix: {{a: {values}, b: [1, 2]}}")
    assert "over GitHub's 1 MB" in repo.run("ci-gen", status=2).stderr
    assert not (repo.root / ".github").exists()


def test_standalone_workflows(repo, lint_workflows):
    project = HOSTS + "ignore: ['**.md']\n"
    specs = {"net": GRID + "paths: src/net/\ndepends-on: core", "core": GRID + "paths: [src/**, '!src/*/**']"}
    repo.specs(project, **specs).generate().specs(project + "workflows: standalone").generate()
    assert not (repo.root / ".github/workflows/ci-gen.yml").exists()
    repo.git("init", "-q")
    assert lint_workflows(repo.root) == []
    for path in ("src/net/a.c", "src/a.c", "src/io/a.c", "src/net/a.md", "other", "component_specs/net.yml"):
        filters = {name: workflow(repo, f"{name}_component")["on"]["pull_request"]["paths"] for name in specs}
        started = {name for name in specs if Paths([path]).claimed([compile_pattern(p) for p in filters[name]])}
        assert started == {job["component"] for job in repo.plan("--files", path)["jobs"]}
    repo.specs(None, net=specs["net"] + "\ntiers: {push: reduced}")
    assert "need the select job" in repo.run("ci-gen", status=2).stderr


TEXT = st.text(" \n\t:#-'\"\\*!&{}[],?|>%@`é\x85\u2028aey01.~", max_size=12)


@given(st.dictionaries(TEXT, TEXT | st.lists(TEXT, max_size=3), min_size=1, max_size=3))
def test_any_text_survives_the_writer(value):
    assert YAML(typ="safe", pure=True).load(dump(value)) == value
