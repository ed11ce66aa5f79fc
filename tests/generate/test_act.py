"""The generated workflows, really run by act."""

import json

import pytest

from tests.helpers import HOSTS, example
from tests.select.hub import pull_request

NO_API = ("--env", "GITHUB_API_URL=http://127.0.0.1:9")


def pull(act, repo, *paths, **event):
    base = repo.git("rev-parse", "HEAD")
    repo.git("checkout", "-q", "-b", "feat")
    return act(repo.root, "pull_request", pull_request(base, repo.commit(*paths), **event), *NO_API)


def states(run):
    records = [json.loads(path.read_text()) for path in run.artifacts.glob("*/record.json")]
    return {record["id"]: record["state"] for record in records}


def cells(suite, state="passed"):
    return {f"{suite}:debug={debug},shlib={shlib}": state for debug in ("yes", "no") for shlib in ("with", "without")}


@pytest.fixture
def counters(tmp_path):
    return example(tmp_path / "counters")


def test_a_change_to_net_runs_its_four_jobs(act, counters):
    run = pull(act, counters, "src/components/net/net.c")
    assert (run.returncode, states(run)) == (0, cells("net")), run.stdout
    assert "Passed: 4 planned jobs" in run.stdout
    assert len(counters.json("ci-report", "results", run.artifacts)["jobs"]) == 4


def test_a_broken_test_fails_the_run(act, counters):
    test = "src/components/net/tests/counters.c"
    run = pull(act, counters.write({test: counters.read(test).replace("packets >= 0", "packets < 0")}))
    assert (run.returncode, states(run)) == (1, cells("net", "failed")), run.stdout
    assert "Passed:" not in run.stdout


def test_documentation_queues_nothing(act, counters):
    run = pull(act, counters, "README.md")
    assert (run.returncode, states(run)) == (0, {}), run.stdout
    assert "Passed: no job had to run" in run.stdout


def test_a_split_suite(act, counters):
    run = pull(act, counters, "src/components/io/io.c")
    assert (run.returncode, states(run)) == (0, cells("io-build") | cells("io")), run.stdout
    assert "Passed: 8 planned jobs" in run.stdout


def test_a_missing_device_fails_the_job(act, counters):
    run = pull(act, counters, "src/components/infiniband/x.c")
    assert (run.returncode, states(run)) == (1, cells("infiniband", "no-host")), run.stdout


@pytest.mark.parametrize(("label", "ran"), [("bug", {"a": "passed"}), ("ci:b", {"a": "passed", "b": "passed"})])
def test_adding_a_label(act, repo, label, ran):
    """With no API to ask for earlier passes, an unrelated label runs the jobs again."""
    repo.specs(**{name: f"host: cpu\npaths: {name}/**\nsteps: {{run: 'true'}}" for name in "ab"}).generate().commit()
    run = pull(act, repo, "a/x", labels=[label], action="labeled", label={"name": label})
    assert (run.returncode, states(run)) == (0, ran), run.stdout
    assert "Passed:" in run.stdout


def test_a_skipped_suite_does_not_hold_back_one_that_waits(act, repo):
    suites = "suites: {lint: {github: {if: github.actor == 'nobody'}}, test: {needs: lint}}"
    repo.specs(a=f"host: cpu\npaths: a/**\nsteps: {{run: 'true'}}\n{suites}").generate().commit()
    run = pull(act, repo, "a/x")
    assert (run.returncode, states(run)) == (0, {"a/test": "passed"}), run.stdout


def test_tiers_waits_and_actions_between_steps(act, repo):
    action = "runs: {using: composite, steps: [{run: 'echo FROM_ACTION=1 >> $GITHUB_ENV', shell: bash}]}"
    spec = """\
        paths: a/**
        host: cpu
        needs: lint
        matrix: {d: [y, n], v: [1.10, 1.1]}
        tiers: {pull_request: reduced}
        steps:
          - run: touch first
          - uses: ./set
          - run: test -f first && test "$FROM_ACTION$NUMBER" = 17
            env: {NUMBER: "${{ github.event.number }}"}
    """
    repo.write({"set/action.yml": action}).specs(a=spec, lint="host: cpu\nsteps: {run: 'true'}").generate().commit()
    run = pull(act, repo, "a/x")
    assert states(run) == dict.fromkeys(["lint", "a:d=y,v=1.1", "a:d=n,v=1.10"], "passed"), run.stdout
    assert run.returncode == 0


def test_shared_jobs_and_one_failed_build(act, repo):
    spec = """\
        for-each: src/*
        host: cpu
        split: {host: cpu, files: out}
        steps: [{run: 'test $CI_COMPONENT != c1 && touch out'}, {run: test -f out}]
    """
    repo.write({f"src/c{n}/x": "" for n in range(60)}).specs(HOSTS, parts=spec).generate().commit()
    run = pull(act, repo, "src/c1/x", "src/c2/x")
    assert states(run) == {"c1-build": "failed", "c1": "not-run", "c2-build": "passed", "c2": "passed"}, run.stdout
    assert run.returncode == 1
    assert "-1: failure" in run.stdout


def test_a_component_started_by_hand(act, counters):
    run = act(counters.root, "workflow_dispatch", {}, workflow=".github/workflows/io_component.yml")
    assert (run.returncode, states(run)) == (0, cells("io-build") | cells("io")), run.stdout
