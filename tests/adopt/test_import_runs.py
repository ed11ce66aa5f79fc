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


CHAIN = """
on: {workflow_call: {inputs: {gpu: {type: string}}}}
jobs:
  build:
    runs-on: self-hosted
    outputs: {made: "${{ steps.it.outputs.made }}"}
    steps:
      - uses: actions/checkout@v4
      - {id: it, env: {ALL: "${{ toJSON(inputs) }}"}, run: 'echo made=$ALL >> "$GITHUB_OUTPUT"'}
  test:
    needs: build
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - {env: {MADE: "${{ needs.build.outputs.made }}"}, run: 'echo "${{ inputs.gpu }} $MADE" >> "$LOG"'}
"""


def test_each_cell_of_a_call_gets_its_own_chain_of_jobs(repo, act, tmp_path):
    caller = """
    on: {push: {branches: [main]}}
    jobs:
      call:
        strategy: {fail-fast: false, matrix: {os: [linux], gpu: [t4, a10]}}
        uses: ./.github/workflows/called.yml
        with: {gpu: "${{ matrix.gpu }}"}
    """
    assert all_scripts(imported(repo, a=textwrap.dedent(caller), called=CHAIN))
    lines, records = before_and_after(repo, act, tmp_path / "log")
    assert lines == ['a10 { "gpu": "a10" }', 't4 { "gpu": "t4" }']
    assert {name.partition(":")[0] for name in records} == {
        f"a/call-{gpu}-{job}" for gpu in ("t4", "a10") for job in ("build", "test")
    }


GIVES = """
inputs: {word: {required: true}}
outputs: {said: {value: "${{ steps.say.outputs.it }}"}}
runs:
  using: composite
  steps: [{id: say, shell: bash, run: 'echo "it=${{ inputs.word }}!" | tee -a "$LOG" >> "$GITHUB_OUTPUT"'}]
"""


def test_local_actions_with_outputs_and_conditions(repo, act, tmp_path):
    steps = """
    - run: echo early >> "$LOG"
    - uses: actions/checkout@v4
    - {uses: ./gives, id: one, with: {word: a}}
    - {uses: ./gives, id: two, with: {word: "b-${{ steps.one.outputs.said }}"}}
    - {uses: ./gives, if: "steps.two.outputs.said == 'no'", with: {word: never}}
    - {uses: ./gives, if: always(), with: {word: "${{ steps.one.outputs.said }}${{ steps.two.outputs.said }}"}}
    """
    repo.write({"gives/action.yml": GIVES})
    assert all_scripts(imported(repo, a=workflow(PUSH, steps=steps)))
    assert "./gives" not in repo.read("component_specs/a.yml")
    assert before_and_after(repo, act, tmp_path / "log")[0] == ["early", "it=a!", "it=a!b-a!!!", "it=b-a!!"]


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
    "bare": ("container: ubuntu:24.04", "container"),
    "object": ("container: ${{ matrix.c }}\nstrategy: {matrix: {c: [{image: gcc}]}}", "container"),
    "leased": ("container: {image: cuda, options: --gpus all}", "image"),
    "scale-set": ("runs-on: gpu-set\ncontainer: {image: cuda, options: --gpus all}", "container"),
    "services": ("container: {image: cuda, options: --gpus all}\nservices: {db: {image: redis}}", "container"),
    "alpine": ("container: alpine:3", ""),
}


def test_a_container_job_is_a_script_whether_or_not_its_image_has_python(repo, lint_workflows):
    originals = {name: workflow(job=job) for name, (job, _) in CONTAINERS.items()}
    entries = {entry["component"]: entry for entry in imported(repo, **originals)["imported"]}
    repo.generate()
    for name, (_, kind) in CONTAINERS.items():
        spec, generated = repo.read(f"component_specs/{name}.yml"), repo.read(f".github/workflows/{name}_component.yml")
        assert bool(entries[name]["passed_through"]) == (not kind)
        assert ("\nimage:" in spec) == ("\ngpus: all" in spec) == (kind == "image") == ("container:" not in spec)
        assert ("./.github/ci-gen/python" in generated) == (kind == "container")
    assert not [
        found for found in lint_workflows(repo.root) if "ci-gen/python" in found or found.startswith("workflow")
    ]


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
