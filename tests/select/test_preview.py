"""`ci-select` on a developer's machine."""

import shutil

import pytest

from tests.helpers import HOSTS, Repo, ids, names
from tests.select.hub import STEP


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        ("src/components/net/tests/counters.c", 4),
        ("src/components/cuda/cuda.c", 4),
        ("src/components/io/io.c", 8),
        ("src/counter_analysis_toolkit/main.c", 4),
        ("src/counters.c", 14),
        ("README.md", 0),
    ],
)
def test_the_example(path, jobs, generated_example):
    assert len(generated_example.plan("--files", path)["jobs"]) == jobs


def test_committed_staged_unstaged_and_untracked_work(hub):
    hub.respec(**{name: STEP + f"paths: {name}/**" for name in ("gpu", "ib", "core", "new", "later")})
    hub.commit("later/a.c")
    hub.branch("feat")
    hub.commit("gpu/a.c")
    hub.write({"ib/a.c": "staged", "core/a.c": "unstaged", "new/d/a b.c": "", "later/x.o": ""})
    hub.write({".git/info/exclude": "*.o"}).git("add", "ib")
    index = (hub.root / ".git/index").read_bytes()
    assert names(hub.plan()) == {"gpu", "ib", "core", "new"}
    assert names(hub.plan(cwd=hub.root / "docs")) == {"gpu", "ib", "core", "new"}
    assert names(hub.plan("--head", "HEAD")) == {"gpu"}
    assert names(hub.plan("--base", "HEAD")) == {"ib", "core", "new"}
    assert names(hub.plan("--base", "feat", "--head", "main")) == {"later"}
    assert (hub.root / ".git/index").read_bytes() == index


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_edits_that_git_is_told_to_overlook(repo, flag):
    project = Repo(repo.root / "project").specs(**{name: STEP + f"paths: {name}/**" for name in "abc"})
    repo.commit("project/a/f", "project/b/f", "project/c/f")
    project.git("update-index", flag, "a/f", "b/f", "c/f")
    assert names(project.plan()) == set()
    (project.write({"a/f": "edited"}).root / "c/f").unlink()
    assert names(project.plan()) == ({"a", "c"} if flag == "--assume-unchanged" else {"a"})


@pytest.mark.parametrize(
    "unsure",
    [
        "host: down\nsteps: {run: make}",
        STEP + "github: {if: github.event_name == 'schedule'}",
        "host: cpu\nsteps: [{run: lint, continue-on-error: true}, {run: make, if: github.event_name == 'schedule'}]",
    ],
)
def test_the_catch_all_of_a_suite_that_may_test_nothing_claims_nothing(repo, unsure):
    hosts = "hosts: {cpu: {labels: cpu}, down: {labels: gpu, offline: fan broken}}"
    repo.specs(hosts, a=STEP + "paths: a/**", whole=f'paths: ["**", own/**]\n{unsure}')
    assert names(repo.plan("--files", "Makefile")) == {"a", "whole"}
    assert names(repo.plan("--files", "own/x")) == {"whole"}


@pytest.mark.parametrize(
    ("caller", "path"),
    [
        ("host: cpu\nsteps: [{uses: ./.github/actions/x/}, {run: make}]", ".github/actions/x/build.sh"),
        ("github: {runs-on: cpu, steps: [{uses: ./}]}", "action.yml"),
        ("github: {uses: ./.github/workflows/x.yml}", ".github/workflows/x.yml"),
    ],
)
def test_an_edit_to_a_local_action_or_workflow_runs_its_users(repo, caller, path):
    repo.specs(a=f"paths: a/**\n{caller}", b=STEP + "paths: b/**", lint=STEP + 'paths: "**"')
    assert names(repo.plan("--files", path)) == {"a", "lint"}


def test_running_the_users_of_a_local_action_is_no_difference_to_an_import(repo):
    job = "{runs-on: self-hosted, steps: [{uses: actions/checkout@v4}, {uses: ./.ci}, {run: make}]}"
    workflow = f"on: {{pull_request: {{paths: [src/**]}}}}\njobs: {{test: {job}}}"
    repo.write({".github/workflows/t.yml": workflow, ".ci/action.yml": "runs: {using: node20, main: a.js}"})
    repo.commit("src/a.c", "Makefile")
    repo.run("ci-gen", "import")
    assert names(repo.plan("--files", ".ci/a.js")) == {"t"}


@pytest.mark.parametrize("key", ["covers", "needs"])
def test_a_merge_that_makes_a_cycle_is_refused(repo, key):
    plain = STEP + "paths: src/**\n"
    start = repo.specs(**dict.fromkeys("acegi", plain)).generate().commit()
    first = repo.specs(c=f"{plain}{key}: g").generate().commit()
    repo.git("checkout", "-q", start)
    repo.specs(g=f"{plain}{key}: c").generate().commit()
    repo.git("merge", "-m", "both", first)
    assert "forms a cycle" in repo.run("ci-select", "--all", status=2).stderr
    assert "a cycle of c, g" in repo.run(".github/ci-gen/ci-select", "--all", status=1).stderr


def test_it_follows_edited_specs(hub):
    hub.specs(None, ib=STEP + "paths: ib/**\nmatrix: {a: [1, 2]}")
    assert ids(hub.plan()) == ids(hub.plan("--files", "ib/a.c")) == ["ib:a=1", "ib:a=2"]
    assert "run `ci-gen`" in hub.run(".github/ci-gen/ci-select", status=1).stderr


def test_a_project_in_a_subfolder(repo):
    project = Repo(repo.root / "lib").specs(a="host: cpu\npaths: a/**", b="host: cpu\npaths: b/**")
    repo.commit("lib/a/x")
    repo.write({"lib/b/x": "", "a/x": ""})
    assert names(project.plan()) == {"b"}


def test_dependency_chains_are_explained(repo):
    repo.specs(a="host: cpu\npaths: a/**", b="host: cpu\ndepends-on: a", c="host: cpu\npaths: c/*\ndepends-on: [b]")
    assert "because it depends on b -> a, where a/x matches a/**" in repo.run("ci-select", "--files", "a/x").stdout
    assert names(repo.plan("--files", "c/x")) == {"c"}


def test_a_manual_component_does_not_hide_unclaimed_files(repo):
    repo.specs(a="host: cpu\npaths: a/**", bench="host: cpu\npaths: '**'\nmanual: true")
    plan = repo.plan("--files", "b/x")
    assert (plan["everything"], ids(plan)) == ("no component claims b/x", ["a"])
    assert ids(repo.plan("--files", "a/x", "--label", "ci:bench")) == ["a", "bench"]


def test_events_limit_a_suite(repo):
    repo.specs(a="host: cpu\npaths: a/**\nsuites: {quick: {}, long: {events: [schedule, push]}}")
    assert ids(repo.plan("--files", "a/x")) == ["a/quick"]
    assert ids(repo.plan("--event", "schedule")) == ids(repo.plan("--all")) == ["a/quick", "a/long"]


def test_unclaimed_nothing(repo):
    plan = repo.specs(HOSTS + "unclaimed: nothing", a="host: cpu\npaths: a/**").plan("--files", "b")
    assert (plan["jobs"], plan["files"]["unclaimed"]) == ([], ["b"])


def test_naming_files(hub):
    shutil.rmtree(hub.root / ".git")
    for name in ("gpu/a.c", "./gpu//a.c", "gpu", "gpu/gone.c", str(hub.root / "gpu/a.c"), "component_specs/gpu.yml"):
        assert ids(hub.plan("--files", name)) == ids(hub.plan("--files-from", "-", input=name)) == ["gpu"]
    for name in ("a.c", "gpu/a.c", "../gpu/gone.c"):
        assert ids(hub.plan("--files", name, cwd=hub.root / "gpu")) == ["gpu"]
    assert hub.plan("--files", "component_specs/_project.yml")["everything"]
    assert "outside the project" in hub.run("ci-select", "--files", "../x", status=2).stderr
    assert "--files" in hub.run("ci-select", status=2).stderr


@pytest.mark.parametrize(
    "listing",
    [
        "gpu/é.c\ndocs/a.md".encode(),
        "\ufeffgpu/é.c\r\n\r\ndocs/a.md \r\n".encode(),
        "gpu/é.c\0docs/a.md\0".encode(),
        b'"gpu/\\303\\251.c"\n./docs/a.md\n',
    ],
)
def test_file_lists_as_saved(hub, listing):
    assert hub.write({"list": listing}).plan("--files-from", "list")["files"]["changed"] == ["docs/a.md", "gpu/é.c"]
    assert ids(hub.plan("--files-from", "-", input=listing.decode())) == ["gpu"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--base", "nope"], "--base nope: no such commit"),
        (["--base", ""], "an empty argument"),
        (["--all", "--files", "a"], "in one way"),
        (["--files-from", "absent"], "absent: No such file"),
        (["--files-from", "wide"], "not UTF-8"),
        (["-C", "absent"], "absent: No such file"),
        (["--files", "gpu/a.c\ndocs/a.md"], "looks like several names"),
        (["--files", "R100\tgpu/a.c\tdocs/b.md"], "looks like several names"),
        (["-C", "/"], "no component_specs/"),
    ],
)
def test_bad_usage(hub, args, message):
    assert message in hub.write({"wide": "gpu/a.c".encode("utf-16")}).run("ci-select", *args, status=2).stderr


def test_no_default_branch_runs_everything(hub):
    hub.git("branch", "-m", "master")
    assert "no branch main" in hub.plan()["everything"]
    assert "set `default-branch: master`" in hub.run("ci-gen").stderr


def test_names_stay_text(hub):
    name = "gpu/<b>|`x`\x1b[2J\n@y"
    row = next(
        line
        for line in hub.run("ci-select", "--files", name, "--format", "markdown").stdout.splitlines()
        if "gpu" in line
    )
    assert (row.count("|"), set(row) & set("<`\x1b@")) == (4, set())
    assert "\x1b" not in hub.run("ci-select", "--files", name).stdout
