"""Imported jobs do what the originals did: both run under act, and the scripts under ci-run too."""

import json
import textwrap

import pytest

from tests.adopt.test_import import CHECKOUT, imported, only_job, workflow

PUSH = "push: {branches: [main]}"


def before_and_after(repo, act, log, status=0):
    """What the original a.yml and the generated workflows each write to the log."""
    first = repo.generate().commit()
    event = {"ref": "refs/heads/main", "before": first, "after": repo.commit("a/x.c")}
    lines = []
    for name in ("a.yml", "ci-gen.yml"):
        log.write_text("")
        run = act(repo.root, "push", event, "--env", f"LOG={log}", workflow=f".github/workflows/{name}")
        assert run.returncode == status, run.stdout[-6000:]
        lines.append(sorted(log.read_text().splitlines()))
    assert lines[0] == lines[1], run.stdout[-6000:]
    records = [json.loads(path.read_text()) for path in run.artifacts.glob("*/record.json")]
    return lines[0], {record["id"]: record for record in records}


def all_scripts(report):
    return not any(entry["passed_through"] for entry in report["imported"])


STEPS = """
- run: echo "early ${{ github.event_name }} $TOP" >> "$LOG"
- uses: actions/checkout@v4
- id: find
  run: |
    printf 'words=%s\\n' "'a b' c" >> "$GITHUB_OUTPUT"
    echo TOP=changed >> "$GITHUB_ENV"
- run: printf '<%s>' ${{ steps.find.outputs.words }} "${{ env.TOP }}" >> "$LOG"; echo >> "$LOG"
- {if: github.event_name == 'schedule', run: echo never >> "$LOG"}
- {id: soft, continue-on-error: true, run: exit 3}
- if: steps.soft.outcome == 'failure' && steps.find.outputs.words
  shell: bash -e {0}
  run: false | echo "soft ${{ steps.soft.conclusion }}" >> "$LOG"
- {if: failure(), run: echo not yet >> "$LOG"}
- run: exit ${{ env.STATUS }}
- run: echo went on >> "$LOG"
- {if: failure(), id: rescue, run: echo failed >> "$LOG"}
- {if: always(), run: 'echo "last ${{ steps.rescue.outcome }}" >> "$LOG"'}
"""


@pytest.mark.parametrize(
    ("status", "ending", "states"),
    [
        (0, ["last skipped", "went on"], "passed passed skipped passed"),
        (1, ["failed", "last success"], "failed not-run passed passed"),
    ],
)
def test_steps_with_conditions(repo, act, tmp_path, status, ending, states):
    text = workflow(PUSH, steps=STEPS, top=f"env: {{TOP: top, STATUS: {status}}}")
    assert all_scripts(imported(repo, a=text))
    lines, records = before_and_after(repo, act, tmp_path / "log", status)
    assert lines == sorted(["early push top", "<a b><c><changed>", "soft success", *ending])
    assert records["a"]["state"] == ("failed" if status else "passed")
    assert [step["state"] for step in records["a"]["steps"][-4:]] == states.split()


CALLED = """
on:
  workflow_call:
    inputs:
      cells: {type: string}
      greeting: {type: string, default: hello}
      more: {type: boolean, default: false}
    outputs: {said: {value: "${{ jobs.first.outputs.said }}"}}
env: {INNER: "${{ inputs.greeting }}"}
jobs:
  first:
    runs-on: self-hosted
    outputs: {said: "${{ steps.say.outputs.it }}"}
    steps:
      - {uses: actions/checkout@v4, with: {path: src}}
      - {id: say, run: 'echo "it=$INNER [$OUTER] $(ls -A) $(ls src/b)" >> "$GITHUB_OUTPUT"'}
      - {if: inputs.more, run: echo more >> "$LOG"}
      - run: rm -rf src
  second:
    needs: first
    runs-on: self-hosted
    strategy: {matrix: "${{ fromJSON(inputs.cells) }}"}
    steps:
      - uses: actions/checkout@v4
      - run: echo "cell ${{ matrix.n }} ${{ matrix.gpu.name }}" >> "$LOG"
  third:
    needs: first
    if: needs.first.outputs.said == 'no'
    runs-on: self-hosted
    steps: [run: echo third >> "$LOG"]
"""
CALLER = """
on: {push: {branches: [main]}}
env: {OUTER: outer}
jobs:
  plan:
    runs-on: self-hosted
    outputs: {cells: "${{ steps.it.outputs.cells }}"}
    steps:
      - id: it
        run: |
          echo 'cells={"n": [1, 2], "gpu": [{"name": "x"}]}' >> "$GITHUB_OUTPUT"
  call:
    needs: plan
    uses: ./.github/workflows/called.yml
    with: {cells: "${{ needs.plan.outputs.cells }}"}
  after:
    needs: call
    runs-on: self-hosted
    steps: [run: 'echo "${{ needs.call.result }} ${{ needs.call.outputs.said }} $OUTER" >> "$LOG"']
"""


def test_called_workflows_computed_cells_and_a_checkout_elsewhere(repo, act, tmp_path, lint_workflows):
    report = imported(repo, a=CALLER, called=CALLED)
    assert all_scripts(report) and "imported with a.yml" in report["left"][0]["reason"]
    lines, records = before_and_after(repo, act, tmp_path / "log")
    assert lines == ["cell 1 x", "cell 2 x", "success hello [] src y.c outer"]
    assert len([name for name in records if name.startswith("a/call-second:")]) == 2
    assert not [found for found in lint_workflows(repo.root) if found.startswith(("actionlint", "workflow"))]

    jobs = {job["id"]: job for job in repo.json("ci-run", "a/call-second", status=None)["jobs"]}
    assert jobs["a/call-first"]["state"] == "passed"
    assert jobs["a/call-second"]["state"] == "no-host" and "n=VALUE" in jobs["a/call-second"]["reason"]
    log = tmp_path / "by-hand"
    script = ".github/ci-gen/scripts/a-{}.sh".format
    repo.run("bash", script("call-second"), "n=7", "gpu.name=y", env={"LOG": log})
    assert "NEEDS_" in repo.run("bash", script("after"), env={"LOG": log}, status=1).stdout
    assert log.read_text() == "cell 7 y\n"


def test_a_call_with_one_cell_and_a_job_that_removes_its_workspace(repo, act, tmp_path):
    steps = f"""
    {CHECKOUT}
    - run: echo "${{{{ inputs.gpu }}}} ${{{{ matrix.n }}}}" >> "$LOG"
    - {{if: always(), run: 'here=$(pwd); cd ..; rm -rf $here; mkdir $here'}}
    """
    called = workflow("workflow_call: {inputs: {gpu: {type: string}}}", "strategy: {matrix: {n: [x]}}", steps)
    caller = """
    on: {push: {branches: [main]}}
    jobs:
      call:
        strategy: {matrix: {n: [h100]}}
        uses: ./.github/workflows/called.yml
        with: {gpu: "big-${{ matrix.n }}"}
    """
    assert all_scripts(imported(repo, a=textwrap.dedent(caller), called=called))
    lines, records = before_and_after(repo, act, tmp_path / "log")
    assert lines == ["big-h100 x"] and [record["state"] for record in records.values()] == ["passed"]


ACTION = """
inputs: {gpu: {required: true}, slow: {default: false}}
runs:
  using: composite
  steps:
    - {shell: bash, run: 'echo "${{ inputs.gpu }} $OUTER $(ls ${{ github.action_path }})" >> "$LOG"'}
    - {shell: bash, if: inputs.slow == 'true', run: echo slow >> "$LOG"}
"""


def test_a_job_that_is_only_a_local_action(repo, act, tmp_path):
    steps = f"{CHECKOUT}\n- {{uses: ./test, with: {{gpu: '${{{{ matrix.gpu }}}}'}}, env: {{OUTER: call}}}}"
    repo.write({"test/action.yml": ACTION})
    assert all_scripts(imported(repo, a=workflow(PUSH, "strategy: {matrix: {gpu: [x]}}", steps)))
    assert before_and_after(repo, act, tmp_path / "log")[0] == ["x call action.yml"]


def test_outside_actions_what_only_github_judges_is_skipped_and_named(repo, tmp_path):
    steps = """
    - uses: actions/checkout@v4
    - {name: publish, if: github.ref == 'refs/heads/main', run: echo published >> "$LOG"}
    - {continue-on-error: true, run: exit 1}
    - shell: python3 {0}
      run: |
        import os
        print("it's python", file=open(os.environ["LOG"], "a"))
    - run: rm -rf ${{ github.workspace }}/*
    - {if: always(), run: echo tidied >> "$LOG"}
    """
    unjudged = f"{CHECKOUT}\n- {{if: github.actor == 'x', run: make}}"
    unknown = f'{CHECKOUT}\n- run: echo "/scratch/${{{{ github.run_id }}}}" >> "$LOG"'
    assert all_scripts(imported(repo, a=workflow(steps=steps), b=workflow(steps=unjudged), c=workflow(steps=unknown)))
    env = {"LOG": tmp_path / "log"}
    assert "publish" in repo.generate().run("bash", ".github/ci-gen/scripts/a.sh", env=env).stdout.splitlines()[-2]
    assert (repo.root / "a/x.c").exists()
    assert [job["state"] for job in repo.json("ci-run", "b", "c", env=env, status=1)["jobs"]] == ["no-host", "failed"]
    assert env["LOG"].read_text() == "it's python\ntidied\n"
    assert [job["state"] for job in repo.json("ci-run", "a", env=env)["jobs"]] == ["passed"]


CONTAINERS = {
    "named": ("container: python:3.12", "make", "container"),
    "calls": ("container: ghcr.io/us/ci", "python3 -m pytest", "container"),
    "shares": ("container: ghcr.io/us/ci", "make", "container"),
    "torch": ("container: us/ci-pytorch-cuda", "make", "container"),
    "uv": ("container: us/uv", "uv pip install .; pytest", "container"),
    "venv": ("container: us/venv", "uv venv; . .venv/bin/activate; pytest", "image"),
    "prefix": ("container: rapidsai/ci:${{ vars.TAG }}", "make", "container"),
    "chosen": ("container: ci:py${{ matrix.v == 'x' && '3.12' }}\nstrategy: {matrix: {v: [x]}}", "make", "container"),
    "installs": ("container: ubuntu:24.04", "apt-get install python3; python3 x.py", "image"),
    "object": ("container: ${{ matrix.c }}\nstrategy: {matrix: {c: [{image: gcc}]}}", "make", ""),
    "old": ("container: {image: 'nvidia/cuda:12.2.0-devel-ubuntu20.04', options: --gpus all}", "python3 x.py", "image"),
    "unleased": ("container: {image: 'nvidia/cuda:12.8.0-devel-ubuntu24.04', options: --runtime nvidia}", "make", ""),
    "services": ("container: gcc:14\nservices: {db: {image: redis}}", "make", ""),
}


def test_a_container_job_never_comes_to_need_a_python_that_it_may_lack(repo):
    originals = {
        name: workflow(job=job, steps=f"{CHECKOUT}\n- run: {run}") for name, (job, run, _) in CONTAINERS.items()
    }
    entries = {entry["component"]: entry for entry in imported(repo, **originals)["imported"]}
    for name, (_, _, kind) in CONTAINERS.items():
        spec = repo.read(f"component_specs/{name}.yml")
        assert bool(entries[name]["passed_through"]) == (not kind)
        assert ("\nimage:" in spec) == (kind == "image") == ("container:" not in spec)
        assert any("check " in note and "Python" in note for note in entries[name]["notes"]) == bool(kind)
        assert any("install python3" in note for note in entries[name]["notes"]) == (not kind)
    assert "gpus: all" in repo.read("component_specs/old.yml")
    assert "container" not in only_job(repo, "old")


def test_a_flag_in_the_matrix_stays_a_flag(repo):
    job = "strategy: {matrix: {soft: [true, false]}}\ncontinue-on-error: ${{ matrix.soft }}"
    assert all_scripts(imported(repo, a=workflow(job=job)))
    assert only_job(repo, "a")["strategy"]["matrix"] == {"soft": [True, False]}


def test_mistakes_in_the_new_step_keys(repo):
    spec = """
    paths: [a/**]
    host: cpu
    steps:
      - {run: x, shell: fish}
      - {run: x, continue-on-error: "${{ matrix.x }}"}
    """
    errors = repo.specs(a=textwrap.dedent(spec)).run("ci-gen", status=2).stderr
    assert "unknown shell 'fish'" in errors and "write true or false" in errors
