"""Suites with an `image`, from the spec to the record: under ci-run, under act, and on Slurm."""

import json
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.helpers import Repo
from tests.select.hub import pull_request
from tests.tools.cluster import by_id, states
from tests.tools.schedulers import only_on

HOSTS = "a100: {labels: self-hosted, env: {KIND: a100}}, h100: {labels: self-hosted, env: {KIND: h100}}"
SECRET = "s3cret-of-this-test"
INSIDE = '[[ ! -e /etc/debian_version && $KIND == "$MATRIX_GPU" ]]'
STEPS = [
    {"run": f'{INSIDE}\necho "FROM_FIRST=two words" >> "$GITHUB_ENV"\necho made > made'},
    {"run": '[[ $FROM_FIRST == "two words" && $(<made) == made ]]'},
]
PASSED = {"a:gpu=a100": "passed", "a:gpu=h100": "passed"}
SLOW = 'echo up > "$GITHUB_WORKSPACE/up"; sleep 987.25 & sleep 987.25'


def engines(*kinds):
    return pytest.mark.parametrize("engine", kinds, indirect=True)


def spec(image, steps=STEPS, gpus=("a100", "h100"), **keys):
    placement = {"matrix": {"gpu": gpus}, "host": "${{ matrix.gpu }}", "image": image}
    return json.dumps({"paths": "src/**", **placement, "steps": steps, **keys})


def project(repo, text):
    repo.specs(f"hosts: {{{HOSTS}}}", a=text).commit("src/a.c")
    return repo


def environment(engine, **more):
    """For root's podman."""
    return {name: value for name, value in engine.env.items() if name != "PATH"} | more


def ci_run(repo, engine, *args, status=0, **env):
    return by_id(repo.run("ci-run", "--format", "json", *args, status=status, env=environment(engine, **env)).stdout)


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            yield path.read_bytes().decode(errors="replace")


def left_over(engine):
    with engine.as_runner():
        return engine.running() + [line for line in command_lines() if line == "sleep\x00987.25\x00"]


@engines("podman")
def test_a_matrix_over_hosts_in_an_image_with_only_bash(repo, engine):
    project(repo, spec(engine.image("bare"), artifacts="made"))
    jobs = ci_run(repo, engine, "a")
    assert (states(jobs), [job["host"] for job in jobs.values()]) == (PASSED, ["a100", "h100"])
    assert [job["artifacts"] for job in jobs.values()] == [["artifacts/made"]] * 2
    assert left_over(engine) == []


@engines("podman")
def test_git_works_in_the_copy(repo, engine):
    check = '[[ $(git log --format=%s) == change && $(git status --porcelain) == " M src/a.c" ]]\ngit diff HEAD'
    project(repo, spec(engine.image("tools"), [{"run": check}], ["a100"])).write({"src/a.c": "edited"})
    ci_run(repo, engine, "a")


@engines("podman")
def test_git_works_with_a_submodule_borrowed_history_and_a_linked_work_tree(repo, engine, tmp_path):
    check = "git status\ngit log\ngit -C ext log"
    project(repo, spec(engine.image("tools"), [{"run": check}], ["a100"])).generate()
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(repo.root), "ext")
    repo.commit()
    repo.git("clone", "--shared", ".", "../borrows, too")
    Repo(tmp_path / "borrows, too").git("worktree", "add", "../linked")
    linked = Repo(tmp_path / "linked")
    linked.git("-c", "protocol.file.allow=always", "submodule", "update", "--init")
    ci_run(linked, engine, "a")
    linked.run(".github/ci-gen/scripts/a.sh", "gpu=a100", env=environment(engine))


@engines("podman")
def test_options_by_cell_and_another_shell_in_an_image_with_only_bash(repo, engine):
    options = {"container-options": "--env GIVEN=${{ matrix.gpu }}"}
    steps = [{"run": 'echo "$GIVEN" > given', "shell": "sh"}, {"run": "[[ $(<given) == a100 ]]"}]
    ci_run(project(repo, spec(engine.image("bare"), steps, ["a100"], **options)), engine, "a")


@engines("podman")
def test_the_time_limit_ends_the_container(repo, engine):
    steps = [{"run": SLOW, "timeout-minutes": 0.05}, {"run": "[[ -e up ]]", "always": True}]
    (job,) = ci_run(project(repo, spec(engine.image("tools"), steps, ["a100"])), engine, "a", status=1).values()
    assert (job["state"], [step["state"] for step in job["steps"]]) == ("timed-out", ["timed-out", "passed"])
    assert left_over(engine) == []


@engines("podman")
def test_cancelling_ends_the_container_and_no_command_line_has_a_secret(repo, engine, tmp_path):
    steps = [{"run": f'echo "it is $TOKEN"; [[ ${{#TOKEN}} == {len(SECRET)} ]]; {SLOW}'}]
    project(repo, spec(engine.image("tools"), steps, ["a100"], env={"TOKEN": "${{ secrets.TOKEN }}"}))
    argv = ["ci-run", "a", "--format", "json", "--results", tmp_path / "results"]
    env = repo.environment(environment(engine, TOKEN=SECRET))
    with subprocess.Popen(argv, cwd=repo.root, env=env, stdout=subprocess.PIPE) as process:
        seen = set()
        while process.poll() is None and "sleep\x00987.25\x00" not in seen:
            seen.update(command_lines())
        process.send_signal(signal.SIGINT)
        (job,) = by_id(process.communicate(timeout=60)[0]).values()
    assert (process.returncode, job["state"], left_over(engine)) == (130, "cancelled", [])
    assert not [line for line in seen if SECRET in line]
    assert "it is ***" in job["steps"][0]["tail"]
    assert not [path for path in (tmp_path / "results").rglob("*") if path.is_file() and SECRET in path.read_text()]


@engines("podman")
def test_a_github_container_runs_in_its_image_or_not_at_all(repo, engine):
    def with_container(container):
        return project(repo, spec(None, STEPS, ["a100"], github={"container": container}))

    ci_run(with_container({"image": engine.image("bare")}), engine, "a")
    for container, cause in (("localhost/absent:1", "cannot get the image"), ("${{ vars.IMAGE }}", "only a workflow")):
        (job,) = ci_run(with_container(container), engine, "a", status=1).values()
        assert (job["state"], cause in job["reason"]) == ("no-host", True)
    (job,) = ci_run(
        with_container(engine.image("bare")), engine, "a", status=1, CI_CONTAINER_ENGINE="/no/podman"
    ).values()
    assert (job["state"], "needs a container engine" in job["reason"]) == ("no-host", True)


@engines("podman")
def test_under_act(repo, engine, act):
    secret = {"run": f"[[ ${{#TOKEN}} == {len(SECRET)} ]]", "env": {"TOKEN": "${{ secrets.TOKEN }}"}}
    output = [
        {"id": "one", "run": 'echo "n=7" >> "$GITHUB_OUTPUT"'},
        {"run": "[[ $N == 7 ]]", "env": {"N": "${{ steps.one.outputs.n }}"}},
    ]
    base = project(repo, spec(engine.image("bare"), [*STEPS, secret, *output])).generate().commit()
    repo.git("checkout", "-q", "-b", "feat")
    options = [f"--env={name}={value}" for name, value in environment(engine).items() if name != "HOME"]
    options += ["--env=GITHUB_API_URL=http://127.0.0.1:9", f"--secret=TOKEN={SECRET}"]
    run = act(repo.root, "pull_request", pull_request(base, repo.commit("src/a.c")), *options)
    records = [json.loads(path.read_text()) for path in run.artifacts.glob("*/record.json")]
    assert (run.returncode, {record["id"]: record["state"] for record in records}) == (0, PASSED), run.stdout
    assert left_over(engine) == []


@only_on("slurm")
@engines("apptainer")
def test_on_slurm(site, engine):
    env = {name: engine.env[name] for name in ("HOME", "CI_CONTAINER_ENGINE")}
    env["PATH"] = f"{site.env['PATH']}:{engine.env['PATH']}"
    git = {"run": "[[ $(git log --format=%s) == change ]]"}
    site.project(
        HOSTS,
        a=spec(engine.image("bare")),
        b=spec(engine.image("tools"), [git, {"run": SLOW, "timeout-minutes": 0.05}], ["a100"]),
    ).commit()
    jobs = site.ci_run("--all", status=1, env=env)
    assert states(jobs) == PASSED | {"b:gpu=a100": "timed-out"}, [job["reason"] for job in jobs.values()]
    assert left_over(engine) == []
