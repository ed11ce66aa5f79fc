"""Whole lives of pull requests, against the stand-in for GitHub."""

import json
import random

import pytest
from jsonschema import Draft4Validator

from ci_gen.runtime.core.record import fingerprint
from ci_gen.runtime.select.api import MAX_CALLS
from tests.select.github import DAY, ENTRY, FORK
from tests.select.hub import ZERO, push
from tests.tools.system import installed

HOSTS = "hosts: {cpu: {labels: cpu}, big: {labels: big%s}}\nignore: [docs/**]\n"
CPU = "host: cpu\nsteps: [{run: x}]\n"
GPU = "host: big\nsteps: [{run: x}]\npaths: [gpu/**, core/**]\n"
BOTH = ["gpu", "ib"]
SHARDED = "host: cpu\npaths: gpu/**\nshards: 2\nsteps: {tests: {list: ls}, run: x}"


def failing(*jobs, conclusion="failure"):
    return lambda job, commit: job in jobs and conclusion


@pytest.mark.parametrize("fork", [False, True])
def test_a_pull_request_runs_each_job_once(github, fork):
    pull, first = github.open("core/a.c", fork=fork)
    assert (first.ran, first.green) == (BOTH, True)
    later = [github.push(pull, "docs/a.md"), github.act(pull, "edited"), github.label(pull, "bug")]
    later += [github.queue(pull), github.merge(pull)]
    assert [(run.ran, run.reused, run.green) for run in later] == [([], {"gpu": 1, "ib": 1}, True)] * 5
    link = "(https://github.com/o/r/actions/runs/1)"
    assert f"- gpu: [passed on these inputs]{link}" in later[-1].summary
    assert link in later[-1].selection.summary


def test_the_select_job_fetches_no_source_file(github):
    hub = github.hub
    hub.write({"top.c": "top", "parts/a/x.c": "a", "core/a.c": "core"}).commit()
    hub.git("update-index", "--add", "--cacheinfo", f"160000,{hub.a},parts/module")
    (hub.root / "parts/module").mkdir()
    hub.respec(parts=CPU + "for-each: parts/*", ib=CPU + "paths: [ib/**, top.c]")
    pull, _ = github.open("top.c")
    hub.branch(pull.branch, pull.branch)
    hub.specs(None, gpu=CPU + "paths: gpu/**\nenv: {A: b}").generate()
    run = github.push(pull)
    assert {"name": "gpu", "reasons": ["the definition of gpu changed"]} in run.selection.plan["components"]
    assert (run.ran, run.selection.plan["everything"]) == (BOTH, None)
    missing = github.clone.git("rev-list", "--objects", "--missing=print", "HEAD")
    for path in ("top.c", "parts/a/x.c", "core/a.c"):
        assert "?" + hub.git("rev-parse", f"{run.commit}:{path}") in missing


def test_any_file_that_is_not_ignored_is_an_input(github):
    pull, _ = github.open("gpu/a.c")
    assert github.push(pull, "ib/a.c").ran == BOTH
    github.move("main", "core/b.c")
    assert github.queue(pull).ran == BOTH
    assert github.merge(pull).reused == {"gpu": 3, "ib": 3}


def test_declared_inputs(github):
    github.hub.respec(gpu=CPU + "paths: gpu/**\ninputs: [core/**, docs/api.md]")
    pull, _ = github.open("gpu/a.c")
    paths = ["ib/a.c", "core/a.c", "docs/api.md", "unclaimed"]
    assert ["gpu" in github.push(pull, path).ran for path in paths] == [False, True, True, True]


def test_a_failure_stands_until_someone_asks_again(github):
    github.fails = failing("gpu")
    pull, _ = github.open("core/a.c")
    idle = github.label(pull, "bug")
    assert (idle.ran, idle.green, idle.reused) == ([], False, {"ib": 1})
    assert "gpu failed on these inputs in https://github.com/o/r/actions/runs/1; re-run" in idle.gate.stdout
    assert github.push(pull, "docs/a.md").ran == ["gpu"]
    github.fails = failing()
    assert (github.rerun(idle, only_failed=True).ran, idle.green) == (["gpu"], True)
    assert github.act(pull, "edited").reused == {"gpu": 2, "ib": 1}
    assert github.rerun(idle).ran == BOTH  # all jobs


def test_the_newest_verdict_counts(github):
    github.fails = failing("gpu")
    pull, first = github.open("gpu/a.c")
    github.fails = failing()
    github.rerun(first, only_failed=True)
    assert github.act(pull, "edited").green
    github.fails = failing("gpu")
    assert (github.label(pull, "ci:gpu").ran, github.act(pull, "edited").green) == (["gpu"], False)
    github.fails = failing()
    github.rerun(first)
    assert (github.act(pull, "edited").reused, github.merge(pull).reused) == ({"gpu": 1}, {"gpu": 1})


@pytest.mark.parametrize("conclusion", ["cancelled", "skipped"])
def test_a_job_without_a_verdict_runs(github, conclusion):
    github.fails = failing("gpu", conclusion=conclusion)
    pull, _ = github.open("core/a.c")
    assert github.act(pull, "edited").ran == ["gpu"]


def test_an_advisory_failure_is_neither_a_pass_nor_run_again(github):
    github.hub.respec(gpu=CPU + "paths: gpu/**\nadvisory: true")
    pull, first = github.open("gpu/a.c")
    first.attempts[0][1]["steps"][0]["conclusion"] = "failure"
    idle = github.act(pull, "edited")
    assert (idle.ran, "gpu" in idle.reused, idle.green) == ([], False, True)
    assert github.merge(pull).ran == ["gpu"]


def test_a_pass_expires_however_often_it_was_reused(github):
    github.hub.respec(project=HOSTS % "" + "reuse: {days: 2}")
    github.now -= 3 * DAY
    pull, first = github.open("gpu/a.c")
    first.about["created_at"], created = "2999-01-01T00:00:00Z", first.about["created_at"]
    github.now += 2 * DAY
    assert github.push(pull, "docs/a.md").reused == {"gpu": 1}
    first.about["created_at"] = created
    assert github.merge(pull).ran == ["gpu"]


def test_force_pushes_and_a_new_base(github):
    pull, _ = github.open("gpu/a.c")
    assert github.push(pull, "gpu/a.c", onto="main").reused == {"gpu": 1}  # the same files
    github.hub.branch("next", "main")
    github.move("next", "core/a.c")
    assert github.retarget(pull, "next").ran == ["gpu"]
    assert github.retarget(pull, "main").reused == {"gpu": 1}


def test_a_fork_cannot_forge_a_pass(github):
    hub = github.hub
    hub.respec(gpu=CPU + "paths: gpu/**\ninputs: core/**")
    github.fails = failing("gpu")
    pull, honest = github.open("gpu/a.c", fork=True)
    head = hub.git("rev-parse", pull.branch)

    def forge(*touched, **about):
        """A run in which all passes, for a commit that is then pushed away."""
        github.fails = failing()
        hub.branch(pull.branch, head)
        if not touched:
            hub.specs(None, gpu=f"host: cpu\nsteps: {{run: echo {len(github.runs)}}}\npaths: gpu/**").generate()
        run = github.push(pull, *touched)
        run.about |= about
        assert run.results["gpu"] == "success"
        github.fails = failing("gpu")
        hub.branch(pull.branch, head)
        return github.act(pull, "synchronize").reused

    assert forge() == {}  # with other specs and workflows
    assert forge("ib/a.c") == {}  # with other code in a job that can replace the run's artifacts
    assert forge(referenced_workflows=honest.about["referenced_workflows"]) == {}  # naming the honest merge
    assert forge(referenced_workflows=[], head_sha=head) == {}
    assert forge(event="push", head_sha=honest.commit, head_repository=FORK) == {}


def test_another_pull_request_gives_no_pass(github):
    github.open("gpu/a.c", fork=True)
    github.runs[0].about["head_branch"] = "topic-2"
    assert github.open("gpu/a.c")[1].ran == ["gpu"]


def test_what_a_fork_may_have_cached_stays_in_its_pull_request(github):
    github.hub.respec(gpu="host: cpu\npaths: core/**\nsteps: [{uses: actions/cache@v6}, {run: x}]")
    pull, _ = github.open("core/a.c", fork=True)
    assert (github.push(pull, "docs/a.md").ran, github.merge(pull).ran) == ([], ["gpu"])


@pytest.mark.parametrize("fault", [403, 500, b"<html>", b'{"workflow_runs": [{}]}', b"[]"])
def test_when_the_api_fails_the_jobs_run(github, fault):
    pull, _ = github.open("gpu/a.c")
    github.fault = fault
    run = github.act(pull, "edited")
    assert (run.ran, run.green) == (["gpu"], True)
    assert "no earlier pass is reused" in run.selection.plan["notes"][0]


def test_the_calls_are_bounded_and_a_lost_commit_is_passed_over(github):
    pull, _ = github.open("gpu/a.c")
    second = github.act(pull, "edited")

    def copy(**about):
        number = len(github.runs) + 1
        github.runs.append(type(second)(number, "", {}, "", second.about | {"id": number} | about, second.attempts))

    copy(event="push", head_sha="1" * 40)
    assert github.act(pull, "edited").reused == {"gpu": 1}
    for _ in range(MAX_CALLS):
        copy()
    github.answers.clear()
    assert (github.act(pull, "edited").ran, len(github.answers)) == (["gpu"], MAX_CALLS)


def test_what_runs_for_real(github):
    hub = github.hub
    hub.respec(ib=CPU + "paths: core/**\ngithub: {permissions: {packages: write}}")
    pull, _ = github.open("core/a.c")
    assert (github.act(pull, "edited").ran, github.merge(pull).ran) == ([], ["ib"])
    tag = push(ZERO, pull.landed, "refs/tags/v1")
    for name, event in (("schedule", {}), ("workflow_dispatch", {}), ("push", tag)):
        assert github.start(name, event, pull.landed, "refs/heads/main", {}).ran == BOTH


def test_with_reuse_off_only_an_idle_event_spares_the_hardware(github):
    github.hub.respec(project=HOSTS % "" + "reuse: false")
    pull, _ = github.open("gpu/a.c")
    runs = github.label(pull, "bug"), github.push(pull, "docs/a.md"), github.merge(pull)
    assert [run.ran for run in runs] == [[], ["gpu"], ["gpu"]]


@pytest.mark.parametrize(
    ("lint", "gpu", "ran"),
    [
        ("", "", ["gpu"]),
        ("artifacts: out", "", BOTH),
        ("", "github: {if: github.actor != 'bot'}", BOTH),
        ("", "github: {if: \"success() && 'always()'\"}", BOTH),
        ("", "github: {if: '!cancelled()'}", ["gpu"]),
    ],
)
def test_what_a_running_job_waits_for(github, lint, gpu, ran):
    github.hub.respec(ib=CPU + f"paths: ib/**\n{lint}", gpu=CPU + f"paths: gpu/**\nneeds: ib\n{gpu}")
    github.fails = failing("gpu")
    pull, _ = github.open("gpu/a.c")
    assert github.push(pull, "docs/a.md").ran == ran


def test_a_split_cell_is_reused_with_its_build(github):
    steps = "steps: [{run: x}, {run: y}]\nsplit: {host: cpu, files: out}"
    github.hub.respec(project=HOSTS % "", gpu=f"host: big\npaths: gpu/**\nmatrix: {{a: [1, 2]}}\n{steps}")
    github.fails = failing("gpu:a=2")
    pull, _ = github.open("gpu/a.c")
    assert github.push(pull, "docs/a.md").ran == ["gpu-build:a=2", "gpu:a=2"]


def test_a_pass_of_the_affected_tests_is_no_full_pass(github):
    github.hub.respec(gpu="host: cpu\npaths: gpu/**\nsteps: {run: ./test $CI_CHANGED_FILES}")
    pull, _ = github.open("gpu/a.c")
    runs = github.push(pull, "docs/a.md"), github.queue(pull), github.merge(pull)
    assert [run.ran for run in runs] == [[], ["gpu"], []]
    pull, _ = github.open("unclaimed")  # for which all tests run
    assert github.act(pull, "edited").ran == []


def shard_records(shares, seconds=None):
    files = {}
    for number, share in enumerate(shares, 1):
        tests = {"listing": fingerprint("ab"), "share": fingerprint(share)}
        record = {"version": 1, "id": f"gpu:shard={number}", "state": "passed", "shard": {"number": number, "total": 2}}
        files[f"{number}.json"] = json.dumps(record | {"steps": [{"name": "t", "state": "passed", "tests": tests}]})
        files[f"{number}.seconds"] = json.dumps({"gpu 1": dict.fromkeys(share, seconds)} if seconds else {})
    return lambda run: files if run.ran else {}


def test_shards_are_reused_together_and_only_once_checked(github):
    github.hub.respec(gpu=SHARDED)
    github.records = shard_records("aa")
    pull, first = github.open("gpu/a.c")
    assert (set(first.results.values()), first.green) == ({"success"}, False)
    github.records, github.fails = shard_records("ab"), failing("gpu:shard=2")
    assert len(github.act(pull, "edited").ran) == 2
    github.fails = failing()
    assert len(github.push(pull, "docs/a.md").ran) == 2
    assert github.merge(pull).reused == {"gpu:shard=1": 3, "gpu:shard=2": 3}


def test_the_times_of_tests_reach_the_next_runs_shards(github):
    def brief(run):
        return json.loads((github.hub.folder / f"plan-{run.id}/brief.json").read_text())

    github.hub.respec(gpu=SHARDED)
    github.upload("test+seconds", {"all.seconds": '{"other 1": {"z": 9}, "gpu 1": {"a": 9}}'})
    github.records = shard_records("ab", seconds=2.5)
    pull, first = github.open("gpu/a.c")
    assert (brief(first)["seconds"], list(brief(first)["inputs"])) == ({"gpu 1": {"a": 9}}, first.ran)
    second = github.push(pull, "gpu/a.c")
    assert brief(second)["seconds"] == {"gpu 1": {"a": 2.5, "b": 2.5}}
    assert "other 1" in (github.hub.folder / "plan-2/all.seconds").read_text()
    github.upload("test+seconds", {"all.seconds": '{"gpu 1": {"a": NaN}}'})
    assert brief(github.push(pull, "gpu/a.c"))["seconds"] == {}


def test_whole_github_jobs_and_names_that_github_cuts(github):
    long = "v" * 100
    job = "paths: gpu/**\nhost: cpu\ngithub: {name: 'On ${{ matrix.os }}', steps: [{run: x}]}\nmatrix: {os: [a, 2]}"
    cells = f"paths: gpu/**\nmatrix: {{a: [{long}1, {long}2, w{long}]}}"
    call = "paths: gpu/**\nreuse: true\ngithub: {uses: x/y/.github/workflows/z.yml@v1}"
    github.hub.respec(gpu=job, ib=CPU + cells, other=call)
    github.fails = failing(f"ib:a={long}2", conclusion="skipped")
    pull, _ = github.open("gpu/a.c")
    assert list(github.merge(pull).reused) == ["gpu:os=a", "gpu:os=2", f"ib:a=w{long}", "other"]


def test_past_fifty_components(github, lint_workflows):
    github.hub.commit(*(f"parts/p{number}/x" for number in range(51)))
    github.hub.respec(parts=CPU + "for-each: parts/*")
    pull, _ = github.open("parts/p1/x", "gpu/a.c", fork=True)
    assert github.merge(pull).reused == {"gpu": 1, "p1": 1}
    for path in github.hub.root.glob(".github/workflows/*_component.yml"):
        path.unlink()
    assert lint_workflows(github.hub.root) == []


def test_a_draft_holds_its_hardware(github):
    github.hub.respec(project=HOSTS % ", hold: draft", gpu=GPU)
    pull, first = github.open("core/a.c", draft=True)
    assert (first.ran, first.green) == (["ib"], False)
    assert "1 job held until the pull request is ready for review or has the label ci:run" in first.gate.stdout
    ready = github.ready(pull)
    assert (ready.ran, ready.reused, ready.green) == (["gpu"], {"ib": 1}, True)


def test_a_label_releases_a_hold(github):
    github.hub.respec(project=HOSTS % ", hold: label", gpu=GPU, ib=CPU + "paths: ib/**\nneeds: gpu")
    pull, first = github.open("ib/a.c")
    assert (first.ran, first.green, len(first.selection.plan["held"])) == ([], False, 2)
    assert (github.label(pull, "ci:run").ran, github.merge(pull).ran) == (BOTH, [])


def test_a_host_goes_offline_and_comes_back(github):
    hub = github.hub
    hub.respec(project=HOSTS % "", gpu=GPU + "covers: ib")

    def land(project):
        hub.branch("main", "main")
        hub.specs(project).generate()
        pull, run = github.open()
        github.merge(pull)
        return run

    assert land(HOSTS % ", offline: fan broken").ran == []
    _, run = github.open("core/a.c")
    assert (run.ran, run.green, run.selection.plan["everything"]) == (["ib"], True, None)
    assert "Not tested: 1 job, as big is offline: fan broken" in run.summary
    assert land(HOSTS % "").ran == ["gpu"]


def test_only_new_code_cancels_a_run(hub):
    assert "run-name" not in hub.read(ENTRY)
    rule = "cancel-in-progress: ${{ github.event.action == 'synchronize' || github.event.changes.base != null }}"
    assert rule in hub.read(ENTRY).replace('"', "")


@pytest.mark.parametrize("seed", range(2))
def test_green_only_if_each_planned_job_passed_on_these_inputs(github, seed):
    rng, hub = random.Random(seed), github.hub
    hosts = "hosts: {cpu: {labels: cpu}, big: {labels: big, hold: draft}, old: {labels: old, offline: sold}}\n"
    old = GPU.replace("big", "old")
    hub.respec(project=hosts + "ignore: [docs/**]", gpu=GPU + "matrix: {a: [1, 2]}", old=old)
    github.fails = lambda job, commit: rng.choice([False] * 6 + ["failure", "cancelled"])
    passed, greens, reuses = set(), 0, 0

    def check(run):
        nonlocal greens, reuses
        tree = tuple(line for line in hub.git("ls-tree", "-r", run.commit).splitlines() if "\tdocs/" not in line)
        for job, result in run.results.items():
            if result == "success":
                passed.add((job, tree))
            elif result == "failure" and run.about["run_attempt"] == 1:
                assert not run.green
        if run.green:
            assert {(job, tree) for job in ("gpu:a=1", "gpu:a=2", "ib")} <= passed
            assert "old is offline" in run.summary
            greens, reuses = greens + 1, reuses + len(run.reused)

    for number in range(2):
        pull, run = github.open(f"core/{number}.c", fork=rng.random() < 0.5, draft=number == 0)
        check(run)
        moves = [
            lambda pull: github.push(pull, rng.choice(["docs/a.md", "docs/a.md", "gpu/a.c"])),
            lambda pull: github.push(pull, f"core/{pull.number - 1}.c", onto="main"),
            lambda pull: github.label(pull, rng.choice(["bug", "ci:run", "ci:gpu"])),
            lambda pull: github.move("main", rng.choice(["docs/b.md", "ib/b.c"])) or github.act(pull, "edited"),
            lambda pull: github.rerun(github.runs[-1], only_failed=rng.random() < 0.7),
            github.ready,
        ]
        for move in [*rng.choices(moves, k=5), github.ready, github.queue, github.merge]:
            check(move(pull))
    assert greens and reuses


def test_the_stand_in_answers_as_github_describes_its_api(github):
    description = json.loads(
        installed("openapi/node_modules/@octokit/openapi/generated/api.github.com.json").read_text()
    )

    def resolved(part):
        while "$ref" in part:
            _, _, kind, name = part["$ref"].split("/")
            part = description["components"][kind][name]
        return part

    def check(schema, value):
        """The stand-in gives fewer fields than GitHub, but none that is not described, and each of its type."""
        schema = resolved(schema)
        if value is None:
            assert schema["nullable"]
            return
        Draft4Validator({key: schema[key] for key in ("type", "enum") if key in schema}).validate(value)
        for key, item in value.items() if isinstance(value, dict) else ():
            check(schema["properties"][key], item)
        for item in value if isinstance(value, list) else ():
            check(schema["items"], item)

    github.hub.respec(gpu=SHARDED)
    github.records = shard_records("ab", seconds=1)
    pull, first = github.open("gpu/a.c")
    github.rerun(first), github.queue(pull), github.merge(pull)
    assert len({route for route, _, _ in github.answers}) == 7
    for route, query, body in github.answers:
        operation = description["paths"]["/repos/{owner}/{repo}/" + route]["get"]
        assert query.keys() <= {resolved(parameter)["name"] for parameter in operation["parameters"]}
        if body is None:
            assert "302" in operation["responses"]
        else:
            check(operation["responses"]["200"]["content"]["application/json"]["schema"], body)


def test_a_spec_may_be_a_link_out_of_the_sparse_checkout(github):
    hub = github.hub
    (hub.root / "component_specs/gpu.yml").rename(hub.root / "gpu/ci.yml")
    (hub.root / "component_specs/gpu.yml").symlink_to("../gpu/ci.yml")
    hub.respec()
    pull, first = github.open("gpu/a.c")
    assert (first.ran, first.green) == (["gpu"], True)
    hub.branch(pull.branch, pull.branch)
    stale = hub.push(hub.a, hub.commit("gpu/ci.yml"), clone=github._checkout(hub.git("rev-parse", "HEAD")), status=1)
    assert "component_specs/gpu.yml was" in stale.log
