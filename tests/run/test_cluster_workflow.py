"""A host that names its scheduler: the generated steps, run as a runner on the login node would run them."""

import json
import re
import tempfile
import time
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.tools.cluster import HELD_UP, suite

SPLIT = [
    {"name": "build", "run": "mkdir build; echo built > build/it"},
    {
        "name": "test",
        "run": 'cat build/it; echo "$TOKEN $FROM_JOB"; echo note=mine >> "$GITHUB_OUTPUT"; ((MATRIX_N < 2))',
    },
]


class Step:
    """The step of a generated job that runs its script, with the files that a runner gives it."""

    def __init__(self, site, workflow, job, temp=None, **env):
        jobs = YAML().load(site.root / f".github/workflows/{workflow}.yml")["jobs"]
        steps = jobs[min(name for name in jobs if name.startswith(job))]["steps"]
        (step,) = (step for step in steps if re.search("(?m)^exec ", step.get("run", "")))
        self.temp = temp or Path(tempfile.mkdtemp(dir=site.home))
        names = "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"
        self.files = {name: Path(tempfile.mktemp(dir=self.temp)) for name in names}
        for path in self.files.values():
            path.touch()
        assert step.get("env", {}).keys() <= env.keys()
        runner = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": site.home.name, "RUNNER_TEMP": self.temp, **self.files}
        self.process = site.start("bash", "-e", "-c", step["run"], env=runner | env)

    def finish(self, status):
        self.log, errors = self.process.communicate(timeout=120)
        assert self.process.returncode == status, self.log + errors
        self.outputs, self.variables = self.assigned("GITHUB_OUTPUT"), self.assigned("GITHUB_ENV")
        self.folder = self.temp / "ci-jobs" / self.variables["CI_GEN_JOB"]
        self.summary = self.files["GITHUB_STEP_SUMMARY"].read_text()
        self.record = json.loads((self.folder / "record.json").read_text())
        return self

    def assigned(self, file):
        found = re.findall(r"(?ms)^([\w-]+)(?:=([^\n]*)|<<(\w+)\n(.*?)\n\3)$", self.files[file].read_text())
        return {name: line or lines for name, line, _, lines in found}

    def told(self):
        """All that the runner and the reports learn, less times, places and tokens."""
        commands = re.sub(r"[0-9a-f]{32}", "TOKEN", self.log[self.log.index("::group::") :])
        places = "queued", "started", "ended", "machine", "host", "labels", "steps"
        record = {key: value for key, value in self.record.items() if key not in places}
        variables = {key: value for key, value in self.variables.items() if key != "CI_PYTHON"}
        logs = sorted(path.name for path in self.folder.iterdir())
        return re.sub(r"\d+\.\d", "", commands + self.summary), record, self.outputs, variables, logs


def login(site):
    return f"login: {{labels: login, scheduler: {site.backend}, env: {{MARKS: {site.marks}}}}}"


def test_the_runner_learns_the_same_wherever_each_half_runs(site):
    told = []
    for builder, tester in (("cpu", "cpu"), ("login", "cpu"), ("cpu", "login")):
        keys = {"env": {"TOKEN": "${{ secrets.T }}"}, "github": {"env": {"FROM_JOB": "job"}}, "matrix": {"n": [1, 2]}}
        split = {"host": builder, "files": "build", "relocatable": True}
        site.project(login(site), a=suite("", steps=SPLIT, host=tester, split=split, **keys)).generate()
        envs = [
            {"CI_CELL": f'{{\n"n": "{n}"\n}}', "TOKEN": "s3cret", "CI_MASK_T": "s3cret", "FROM_JOB": "job"}
            for n in (1, 2)
        ]
        steps = []
        for status, env in enumerate(envs):
            site.run("rm", "-rf", "build")
            build = Step(site, "a_component", "a-build", **env).finish(0)
            assert ("CI_GEN_SEND" in build.variables, len(list(build.temp.glob("ci-builds/*.tar")))) == (True, 1)
            site.run("rm", "-rf", "build")
            steps += [build, Step(site, "a_component", "a", build.temp, **env).finish(status)]
        told.append([step.told() for step in steps])
    assert "built\n*** job\n" in steps[1].log  # the secret arrived, and is masked
    assert "::error title=a%3An=2 failed::test: exit status 1" in steps[3].log
    assert told[1] == told[0]
    assert told[2] == told[0]
    unbuilt = Step(site, "a_component", "a", **envs[0]).finish(1)
    assert unbuilt.record["state"] == "not-run"
    assert "handed over no build" in unbuilt.log


def test_both_halves_on_the_scheduler_share_a_path(site):
    steps = [{"name": "build", "run": "pwd > where"}, {"name": "test", "run": '[[ $(<where) == "$PWD" ]]'}]
    site.project(login(site), a=suite("", steps=steps, host="login", split={"host": "login", "files": "where"}))
    build = Step(site.generate(), "a_component", "a-build").finish(0)
    Step(site, "a_component", "a", build.temp).finish(0)


def test_a_shared_leg_streams_and_ends_clearly_when_cancelled_from_either_side(site):
    site.project(login(site), **{f"c{n}": suite(HELD_UP, host="login") for n in range(51)}).generate()
    steps = [Step(site, "ci-gen", "shared__", CI_JOB=job) for job in ("c1", "c2")]
    for step in steps:
        next(line for line in step.process.stdout if line == "waiting\n")
    sent = time.monotonic()
    steps[0].process.terminate()
    assert steps[0].finish(130).record["reason"] == "the run was cancelled"
    assert time.monotonic() - sent < 7.5
    assert len(site.cluster.queue()) == 1
    site.cluster.cancel_all()
    step = steps[1].finish(130)
    assert re.search(r"::endgroup::\n(.*\n)*::error title=c2 cancelled::it was cancelled from outside", step.log)
    assert step.summary.count("### c2 cancelled") == 1


def test_a_job_that_can_never_be_placed_fails_its_step(site):
    site.project(login(site), a=suite("true", host="login", gpus=3)).generate()
    step = Step(site, "a_component", "a").finish(1)
    assert step.record["state"] == "no-host"
    assert "::error title=a no-host::" in step.log


HOSTS = "hosts: {cpu: {labels: cpu}, s: {labels: s, scheduler: slurm}, h: {labels: h, scheduler: htcondor}}"
ACTION = {"uses": "actions/cache@0057852bfaa89a56745cba8c7296529d2fc39830", "with": {"path": "a", "key": "b"}}


def test_the_workflow_is_valid_and_says_when_ci_run_is_missing(repo, lint_workflows, act):
    split = {"host": "s", "files": "build", "relocatable": True}
    repo.specs(
        HOSTS,
        a=suite("", host="h", steps=SPLIT, split=split, matrix={"n": [1]}, env={"TOKEN": "${{ secrets.T }}"}),
        b=suite("true", host="s"),
        c=suite("", host="s", steps=[ACTION, SPLIT[0], ACTION], needs="b"),
    )
    repo.generate().commit()
    assert not lint_workflows(repo.root)
    done = act(repo.root, "workflow_dispatch", {}, "-P", "s=-self-hosted", workflow=".github/workflows/b_component.yml")
    assert done.returncode
    assert "ci-run, which submits this job to slurm, is not on this runner's PATH" in done.stdout


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"host": "s", "github": {"container": "ubuntu"}}, "`container` would start on the login node"),
        ({"host": "s", "steps": None, "github": {"steps": [{"run": "true"}]}}, "whole GitHub job"),
        ({"host": "s", "steps": [SPLIT[0], ACTION, SPLIT[1]]}, "nothing can come between"),
        (
            {"host": "s", "steps": [SPLIT[0], SPLIT[1] | {"env": {"T": "${{ hashFiles('a') }}"}}]},
            "nothing can come between",
        ),
        ({"host": "h", "steps": [SPLIT[0], ACTION]}, "would not see its files"),
        ({"host": "h", "nodes": 2}, "only Slurm"),
        ({"host": "h", "steps": SPLIT, "split": {"host": "cpu", "files": "build"}}, "relocatable"),
        ({"host": "cpu", "steps": SPLIT, "split": {"host": "h", "files": "build"}}, "relocatable"),
    ],
)
def test_what_cannot_go_through_a_scheduler_is_refused(repo, keys, fault):
    errors = repo.specs(HOSTS, a=suite("true", **keys)).run("ci-gen", status=2).stderr
    assert "a.yml:1" in errors
    assert fault in errors
