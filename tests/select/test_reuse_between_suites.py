"""Where reuse and offline hosts meet `needs`, labels, shards and `affected`."""

import json
from types import SimpleNamespace

import pytest

from ci_gen.generate.manifest import compile_manifest
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.expected import SHARDS_STEP, WHOLE_STEP
from ci_gen.runtime.select.plan import Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.load import load
from tests.helpers import ids
from tests.select.github import ENTRY
from tests.select.test_reuse import CPU, HOSTS, SHARDED, failing, shard_records

TAKE = "steps: {run: x, env: {A: '${{ needs.first.outputs.a }}'}}"
AFFECTED = "host: cpu\npaths: gpu/**\nsteps: {tests: {pytest: tests, affected: true}}"


def chain(first, second=TAKE, github=""):
    """A component whose suite `second` waits for `first`, which has an output."""
    first = f"{{github: {{outputs: {{a: b}}, {github}}}, {first}}}"
    return f"host: cpu\npaths: gpu/**\nsuites:\n  first: {first}\n  second: {{needs: first, {second}}}"


def planned(repo, paths, before=None):
    manifest = compile_manifest(load(repo.root))
    plan = make_plan(manifest, Request(Change(paths, before=before)))
    return manifest, plan, [job.id for job in plan.jobs]


def test_a_step_that_a_pull_request_skips_runs_after_the_merge(github):
    github.hub.respec(gpu="host: cpu\npaths: gpu/**\nsteps: [{run: x}, {run: y, if: \"github.event_name == 'push'\"}]")
    pull, _ = github.open("gpu/a.c")
    assert github.merge(pull).ran == ["gpu"]


def test_a_job_runs_again_if_what_it_receives_may_differ(github):
    github.hub.respec(gpu=chain("steps: {run: x, env: {A: '${{ toJSON(github.event.pull_request.labels) }}'}}"))
    pull, _ = github.open("gpu/a.c")
    assert github.label(pull, "slow-tests").ran == ["gpu/first", "gpu/second"]


def test_a_pass_without_the_job_that_it_receives_from_does_not_stand_for_one_with_it(github):
    github.hub.respec(gpu=chain("steps: {run: x}", github="if: github.event_name == 'push'"))
    github.fails = lambda job, commit: job == "gpu/first" and "skipped"
    pull, _ = github.open("gpu/a.c")
    assert github.merge(pull).ran == ["gpu/first", "gpu/second"]


def test_what_a_fork_may_have_cached_taints_the_jobs_that_receive_it(github):
    github.hub.respec(gpu=chain("steps: [{uses: actions/cache@v6}, {run: x}]"))
    pull, _ = github.open("gpu/a.c", fork=True)
    assert (github.act(pull, "edited").ran, github.merge(pull).ran) == ([], ["gpu/first", "gpu/second"])


def test_a_job_that_can_receive_nothing_does_not_run_again_for_the_one_before_it(github):
    lint = "steps: [{run: x}, {uses: a/coverage@v5, with: {token: '${{ secrets.T }}'}}]"
    github.hub.respec(ib=f"host: cpu\npaths: ib/**\n{lint}", gpu=CPU + "paths: gpu/**\nneeds: ib")
    pull, _ = github.open("gpu/a.c")
    assert github.merge(pull).ran == ["ib"]


def test_a_label_repeats_only_what_it_asks_for(github):
    pull, _ = github.open("core/a.c")
    labels = ["ci:gpu", "ci:IB", "ci:full", "ci:all"]
    assert [github.label(pull, label).ran for label in labels] == [["gpu"], ["ib"], [], ["gpu", "ib"]]


@pytest.mark.parametrize("label", ["ci:full", "ci:gpu"])
def test_a_pass_of_all_tests_of_a_suite_with_affected_is_a_full_pass(github, label):
    github.hub.respec(gpu=AFFECTED)
    pull, _ = github.open("gpu/a.c")
    runs = github.label(pull, label), github.label(pull, "bug"), github.merge(pull)
    assert [run.ran for run in runs] == [["gpu"], [], []]


def test_a_label_for_one_suite_makes_no_other_pass_a_full_one(github):
    github.hub.respec(gpu=AFFECTED, ib=AFFECTED)
    pull, _ = github.open("gpu/a.c", labels=["ci:gpu"])
    assert "ib" in github.merge(pull).ran


def test_the_records_of_one_suites_shards_do_not_stand_in_for_anothers(github):
    github.hub.respec(gpu=SHARDED + "\ngithub: {if: github.actor != 'bot'}", ib=SHARDED)
    github.records = shard_records("ab")  # only of gpu
    assert not github.open("gpu/a.c")[1].green


def test_the_shards_of_a_job_with_an_if_are_checked_if_it_ran(github):
    github.hub.respec(gpu=SHARDED + "\ngithub: {if: github.actor != 'bot'}")
    pull, run = github.open("gpu/a.c")
    assert (run.green, len(github.act(pull, "edited").ran)) == (False, 2)


def test_a_shard_that_may_fail_does_not_fail_the_gate(github):
    github.hub.respec(gpu=SHARDED + "\ngithub: {continue-on-error: true}", ib=CPU + "paths: gpu/**")
    files = shard_records("ab")(SimpleNamespace(ran=True))
    files["2.json"] = json.dumps(json.loads(files["2.json"]) | {"state": "failed"})
    github.records = lambda run: files
    assert github.open("gpu/a.c")[1].green


def test_no_tier_skips_a_job_before_one_with_an_if(repo):
    """GitHub would skip that one too, and the gate would put it down to the `if`."""
    tiered = "host: '${{ matrix.on }}', matrix: {on: [cpu, big]}, subsets: {few: {on: cpu}}, tiers: {pull_request: few}"
    repo.specs(HOSTS % "", gpu=chain(tiered + ", steps: {run: x}", "steps: {run: x}, github: {if: github.actor}"))
    assert planned(repo, ["gpu/a.c"])[2] == ["gpu/first:on=cpu", "gpu/first:on=big", "gpu/second"]


def test_an_edit_takes_no_cell_from_a_suite_that_is_waited_for(repo):
    build = CPU + "paths: ib/**\nmatrix: {a: [%s]}"
    before, _, _ = planned(repo.specs(gpu=CPU + "paths: gpu/**\nneeds: ib", ib=build % "1"), [])
    repo.specs(ib=build % "1, 2")
    assert planned(repo, ["component_specs/ib.yml", "gpu/a.c"], before)[2] == ["gpu", "ib:a=1", "ib:a=2"]


def test_a_job_that_could_receive_nothing_goes_offline_and_comes_back_with_the_host(repo):
    repo.specs(HOSTS % ", offline: fan broken", gpu=chain("host: big, steps: {run: x}"))
    before, plan, jobs = planned(repo, ["gpu/a.c"])
    assert (jobs, [omitted.reason for omitted in plan.left_out]) == ([], ["big is offline: fan broken"] * 2)
    assert planned(repo.specs(HOSTS % ""), ["component_specs/_project.yml"], before)[2] == ["gpu/first", "gpu/second"]


def test_a_suite_that_is_held_with_another_covers_nothing(repo):
    gpu = "host: big\nsteps: {run: x}\npaths: gpu/**"
    repo.specs(HOSTS % ", hold: draft", gpu=gpu, a=CPU + "paths: a\nneeds: gpu\ncovers: b", b=CPU + "paths: a")
    assert ids(repo.plan("--files", "a", "--draft")) == ["b"]


def test_a_full_pass_in_a_folder_serves_a_job_that_would_run_a_part(hub, tmp_path):
    hub.respec(gpu="host: cpu\npaths: gpu/**\nsteps: {run: 'echo ${CI_CHANGED_FILES-}'}")
    hub.write({"gpu/a.c": "edited"})
    hub.run("ci-run", "--results", tmp_path / "part")
    hub.run("ci-run", "--all", "--results", tmp_path / "all")
    assert [ids(hub.plan("--passed", tmp_path / name)) for name in ("part", "all")] == [["gpu"], []]


@pytest.mark.parametrize("second", ["steps: {run: x}, checkout: {clean: false}", "github: {steps: [{run: x}]}"])
def test_a_job_with_no_clean_checkout_gets_the_workspace_of_the_one_before_it(github, second):
    suites = f"suites: {{first: {{steps: {{run: x}}}}, second: {{needs: first, {second}}}}}"
    github.hub.respec(gpu=f"host: cpu\npaths: gpu/**\n{suites}")
    github.fails = lambda job, commit: job == "gpu/second"
    pull, _ = github.open("gpu/a.c")
    assert github.push(pull, "docs/a.md").ran == ["gpu/first", "gpu/second"]


def test_one_failed_shard_does_not_repeat_the_shards_of_other_suites(github):
    github.hub.respec(gpu=SHARDED, ib=SHARDED)
    files = shard_records("ab")(SimpleNamespace(ran=True))
    files |= {f"ib-{name}": text.replace("gpu", "ib").replace("passed", "failed") for name, text in files.items()}
    github.records, github.fails = lambda run: files, lambda job, commit: job.startswith("ib")
    pull, first = github.open("gpu/a.c")
    assert github.push(pull, "docs/a.md").ran == ["ib:shard=1", "ib:shard=2"]
    github.fails = lambda job, commit: False
    assert not github.rerun(first, only_failed=True).green  # the new records of ib did not arrive


def test_a_report_on_jobs_that_leave_no_record_under_their_own_id(repo):
    computed = "steps: {run: 'test $MATRIX_X = 1'}\ngithub: {strategy: {matrix: {x: '${{ fromJSON(vars.X) }}'}}}"
    repo.specs(a=f"host: cpu\npaths: a\n{computed}", b="host: cpu\npaths: a\ngithub: {steps: [{run: x}]}").generate()
    repo.write({"results/plan.json": json.dumps(repo.plan("--all"))})

    def report(status):
        jobs = repo.json("ci-report", "results", "results", "--skip-no-host", status=status)["jobs"]
        return {job["id"]: job["state"] for job in jobs}

    assert report(1) == {"a": "missing", "b": "no-host"}
    repo.run(".github/ci-gen/scripts/a.sh", "x=1", "--results", "results")
    assert report(0) == {"a:x=1": "passed", "b": "no-host"}
    repo.run(".github/ci-gen/scripts/a.sh", "x=2", "--results", "results", status=1)
    assert report(1)["a:x=2"] == "failed"


def test_the_steps_that_later_runs_ask_about_are_valid(repo, lint_workflows):
    repo.specs(gpu=AFFECTED, ib=SHARDED).generate().commit()
    assert [name in repo.read(ENTRY) for name in (SHARDS_STEP, WHOLE_STEP)] == [True, True]
    assert lint_workflows(repo.root) == []


def test_a_rented_runner_is_given_back_whenever_it_is_rented_again(github):
    reads = "steps: {run: x, env: {ID: '${{ needs.rent.outputs.id }}'}}"
    suites = [
        "rent: {steps: {run: x}, github: {outputs: {id: x}}}",
        f"test: {{needs: rent, {reads}}}",
        f"stop: {{needs: [rent, test], github: {{if: always()}}, {reads}}}",
    ]
    github.hub.respec(gpu="host: cpu\npaths: gpu/**\nsuites:\n  " + "\n  ".join(suites))
    github.fails = failing("gpu/test")
    pull, _ = github.open("gpu/a.c")
    github.fails = failing("nothing")
    assert github.push(pull, "docs/a.md").ran == ["gpu/rent", "gpu/test", "gpu/stop"]
    assert github.label(pull, "bug").ran == []


def test_a_project_without_pull_requests_is_previewed_as_for_a_push(repo):
    repo.specs(HOSTS % "" + "on: {pull_request: false}", gpu=CPU + "paths: gpu/**\nevents: push")
    assert [job["id"] for job in repo.plan("--files", "gpu/a.c")["jobs"]] == ["gpu"]
