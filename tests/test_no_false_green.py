"""Whatever the plan and the outcomes of steps and jobs, nothing is green while a planned test has not passed."""

import json
import random

import pytest

from ci_gen.generate.manifest import compile_manifest
from ci_gen.runtime.core.codec import decode
from ci_gen.runtime.select import gate
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.outputs import outputs
from ci_gen.runtime.select.plan import Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.load import load
from tests.helpers import Repo

# Each way in which a test can end. Only the first is a pass.
ENDINGS = [
    "echo PASSED",
    "echo FAILED",
    "echo PASSED; echo FAILED",
    "bash -c 'kill -SEGV $$' || true",
    "exit 0",
    "exit 1",
    "true",
    "exec > /dev/null",
    "kill -KILL $$",
    "exec > >(sleep .3; cat); echo FAILED",
    "echo '0 tests PASSED'",
]
HOSTS = {"cpu": {"labels": "cpu"}, "gpu": {"labels": "gpu"}}


def random_step(rng, name, ending):
    """A step of two tests, each of which leaves a file if it gets to pass."""
    commands = {f"{name}-{n}": ending if n == 1 else ENDINGS[0] for n in rng.sample(range(2), 2)}
    tests = {test: f'echo x >> "$PASSES/{test}"; {run}' if run == ENDINGS[0] else run for test, run in commands.items()}
    step = {
        "results": {"passed": "PASSED", "failed": "FAILED", "name": r"^Running (\S+):"},
        "always": rng.random() < 0.3,
    }
    if rng.random() < 0.5:
        step["results"]["failure-status"] = 1
        return step | {"run": "\n".join(f"echo Running {test}:; {run}" for test, run in tests.items())}, list(tests)
    del step["results"]["name"]
    cases = "".join(f"{test}) {run} ;;\n" for test, run in tests.items())
    listing = {"tests": {"list": f"printf '%s\\n' {' '.join(tests)}", "retries": rng.randrange(2)}}
    return step | listing | {"run": f"case $CI_TEST in\n{cases}esac"}, list(tests)


@pytest.mark.parametrize("seed", range(3))
def test_a_job_passes_just_when_each_of_its_tests_did(tmp_path, seed):
    rng, specs, tests = random.Random(seed), {}, {}
    for number, ending in enumerate([ENDINGS[0], *ENDINGS]):
        name, place = f"c{number}", rng.randrange(2)
        made = [random_step(rng, f"{name}-{step}", ending if step == place else ENDINGS[0]) for step in range(2)]
        specs[name] = json.dumps({"host": "cpu", "paths": name, "steps": [step for step, _ in made]})
        tests[name] = [test for _, names in made for test in names]
    repo = Repo(tmp_path / "repo").specs(**specs)
    (tmp_path / "passes").mkdir()
    report = repo.json("ci-run", "--all", env={"PASSES": tmp_path / "passes"}, status=1)
    passed = {path.name for path in (tmp_path / "passes").iterdir()}
    assert {job["id"]: job["state"] == "passed" for job in report["jobs"]} == {
        name: passed.issuperset(own) for name, own in tests.items()
    }


def random_project(rng, root):
    specs = {}
    for number in range(rng.choice([3, 5, 55])):
        suites = {}
        for name in rng.sample("xy", rng.randint(1, 2)):
            suites[name] = {"host": rng.choice(list(HOSTS)), "matrix": rng.choice([{}, {"d": [1, 2]}])}
            suites[name] |= rng.choice([{}, {}, {"split": {"host": "cpu", "files": "o"}}, {"advisory": True}])
        steps = [{"run": "make"}, {"run": "check"}]
        specs[f"c{number}"] = json.dumps({"paths": f"c{number}/**", "steps": steps, "suites": suites})
    hosts = HOSTS | {"gpu": HOSTS["gpu"] | rng.choice([{}, {"hold": "draft"}])}
    return compile_manifest(load(Repo(root).specs(json.dumps({"hosts": hosts}), **specs).root))


@pytest.mark.parametrize("seed", range(8))
def test_the_gate_is_green_only_if_each_planned_job_succeeded(tmp_path, seed):
    rng = random.Random(seed)
    manifest, verdicts = random_project(rng, tmp_path), set()
    for _ in range(150):
        paths = [f"{name}/f" for name in rng.sample(list(manifest.components), 2)]
        plan = make_plan(manifest, Request(Change(paths), draft=rng.random() < 0.2))
        published = outputs(manifest, plan)
        started = json.loads(published["plan"])
        results, lines = {}, ["select success"]
        for outer in {c.caller or s.job for c in manifest.components.values() for x in c.suites for s in x.stages}:
            is_caller = outer in manifest.components
            inner = list(started.get(outer, ())) if is_caller else [outer] * (outer in started)
            own = {job: rng.choices(["success", "failure", "cancelled", "skipped"], [20, 1, 1, 2])[0] for job in inner}
            results |= own
            # GitHub calls a workflow a success if no job failed and some job ran.
            result = next((worst for worst in ("failure", "cancelled", "success") if worst in own.values()), "skipped")
            lines.append(f"{outer} {result} {' '.join(job for job in own if own[job] != 'skipped')}")
        is_green = not gate.judge(decode(gate.Expected, json.loads(published["expected"])), lines).faults
        due = [job for job in [*plan.jobs, *(held.job for held in plan.held)] if not job.suite.advisory]
        assert not is_green or all(results.get(job.stage.job) == "success" for job in due)
        assert is_green or plan.held or set(results.values()) != {"success"}
        verdicts.add(is_green)
    assert verdicts == {True, False}
