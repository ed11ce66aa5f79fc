"""`ci-gen import`: what it writes, what it leaves, and what the result then does."""

import json
import textwrap

import pytest
from ruamel.yaml import YAML

from ci_gen.generate.jobs import SPARE_MINUTES
from tests.helpers import ids, names

CHECKOUT = "- uses: actions/checkout@v4"
STEPS = f"{CHECKOUT}\n- run: make test"


def workflow(on="pull_request: {paths: [a/**]}", job="", steps=STEPS, top="permissions: {contents: read}", more=""):
    """A workflow with the job `test`, and any `more`."""

    def block(text, depth):
        return textwrap.indent(textwrap.dedent(text).strip("\n"), "  " * depth) + "\n"

    runner = "" if "runs-on" in job else block("runs-on: [self-hosted, cpu]", 2)
    body = f"  test:\n{runner}{block(job, 2)}    steps:\n{block(steps, 3)}{block(more, 1)}"
    return f"on:\n{block(on, 1)}{block(top, 0)}jobs:\n{body}"


def imported(repo, status=0, **workflows):
    repo.write({f".github/workflows/{name}.yml": text for name, text in workflows.items()})
    repo.commit("a/x.c", "a/README.md", "b/y.c", "top.c")
    return repo.json("ci-gen", "import", status=status)


def generated(repo, name):
    return YAML(typ="safe").load(repo.generate().read(f".github/workflows/{name}"))


def only_job(repo, component):
    (job,) = generated(repo, f"{component}_component.yml")["jobs"].values()
    return job


def test_papi_becomes_scripts_in_a_third_of_the_lines(repo, shared, lint_workflows):
    facts = json.loads((shared / "data/papi/workflows.json").read_text())
    repo.write(dict.fromkeys((shared / "data/papi/tracked-files.txt").read_text().splitlines(), ""))
    for one in facts:
        jobs = {}
        for job in one["jobs"]:
            run = "./ci.sh" + "".join(f' "${{{{ matrix.{axis} }}}}"' for axis in job["matrix"] or ())
            steps = [{"uses": "actions/checkout@" + "a" * 40}, {"name": f"{one['name']} tests", "run": run}]
            strategy = {"strategy": {"matrix": job["matrix"], "fail-fast": False}} if job["matrix"] else {}
            jobs[job["id"]] = {"runs-on": job["runs-on"], "timeout-minutes": 60, **strategy, "steps": steps}
        filters = {key: one[key] for key in ("paths", "paths-ignore") if one[key]}
        data = {"on": {"pull_request": filters, "workflow_dispatch": None}, "jobs": jobs}
        repo.write({f".github/workflows/{one['file']}": json.dumps(data, indent=1)})
    report = imported(repo)
    assert len(report["imported"]) == 19 and not any(entry["passed_through"] for entry in report["imported"])
    assert repo.read("component_specs/cuda.yml") == "extends: component\nhost: gpu_nvidia\n"
    assert sum(path.read_text().count("\n") for path in (repo.root / "component_specs").iterdir()) <= 568 // 3
    repo.generate().git("rm", "-q", *report["remove"])
    assert len(repo.generate().plan("--files", "src/papi.c")["jobs"]) == 14
    assert repo.plan("--files", "src/components/rapl/linux-rapl.c")["jobs"] == []
    assert not [finding for finding in lint_workflows(repo.root) if finding.startswith(("actionlint", "workflow"))]


def test_a_script_runs_as_the_steps_did(repo):
    steps = """
    - uses: actions/checkout@v4
    - run: false | cat
    - name: build ${{ matrix.cc }}
      working-directory: b
      env: {INNER: step}
      run: echo "${{ matrix.cc }}_x $OUTER $INNER ${PWD##*/}" >> "$LOG"
    - if: matrix.cc == 'GCC'
      run: echo only ${{ matrix.cc }} in "${PWD##*/}" >> "$LOG"
    """
    top = "env: {OUTER: top, INNER: top}\ndefaults: {run: {working-directory: a}}"
    imported(repo, a=workflow(job="strategy: {matrix: {cc: [gcc, clang]}}", steps=steps, top=top))
    log = repo.root.parent / "log"
    repo.run("ci-run", "a", "-j", "1", env={"LOG": log})
    assert sorted(log.read_text().splitlines()) == ["clang_x top step b", "gcc_x top step b", "only gcc in a"]
    job = only_job(repo, "a")
    assert (job["timeout-minutes"], job["strategy"]["fail-fast"]) == (360 + SPARE_MINUTES, True)
    assert job["steps"][0]["uses"] == "actions/checkout@v4" and "with" not in job["steps"][0]


def test_an_explicit_bash_keeps_pipefail(repo):
    imported(repo, a=workflow(steps=f"{CHECKOUT}\n- {{run: false | cat, shell: bash}}"))
    assert [job["state"] for job in repo.json("ci-run", "a", status=1)["jobs"]] == ["failed"]


PASSING_THROUGH = {
    "old": ("", f"{CHECKOUT}\n- run: echo ::set-output name=a::b", "deprecated"),
    "called": ("", f"{CHECKOUT}\n- run: ./export.sh", "export.sh"),
    "shell": ("", f"{CHECKOUT}\n- {{shell: pwsh, run: dir}}", "pwsh"),
    "python": ("", f"{CHECKOUT}\n- shell: python\n  run: print('${{{{ github.sha }}}}')", "expression"),
    "server": ("", f"{CHECKOUT}\n- run: ./serve &\n- uses: some/test@v1", "process"),
    "cluster": ("", f"{CHECKOUT}\n- run: ray start --head\n- uses: some/test@v1", "process"),
    "bare": ("runs-on: ubuntu-latest", "- run: make", "checks out"),
    "windows": ("runs-on: windows-2022", STEPS, "windows"),
    "mixed": ("runs-on: ${{ matrix.os }}\nstrategy: {matrix: {os: [ubuntu-latest, macos-15]}}", STEPS, "macos-15"),
    "reserved": ("env: {BUILD_FLAGS: -O2}", STEPS, "BUILD_FLAGS"),
    "order": ("", f"{CHECKOUT}\n- {{run: make, env: {{A: x, B: '${{{{ env.A }}}}'}}}}", "each other"),
    "whole": ("outputs: {all: '${{ toJSON(steps) }}'}", STEPS, "`steps`"),
}


def test_jobs_that_a_script_might_change_pass_through(repo, lint_workflows):
    repo.write({"export.sh": "echo ::add-path::/opt/bin\n"})
    originals = {name: workflow(job=job, steps=steps) for name, (job, steps, _) in PASSING_THROUGH.items()}
    report = imported(repo, **originals)
    reasons = {entry["component"]: entry["passed_through"]["test"] for entry in report["imported"]}
    repo.generate()
    for name, (_, _, why) in PASSING_THROUGH.items():
        assert why in reasons[name]
        (job,) = YAML(typ="safe").load(repo.read(f".github/workflows/{name}_component.yml"))["jobs"].values()
        assert job["steps"] == YAML(typ="safe").load(originals[name])["jobs"]["test"]["steps"]
    repo.git("rm", "-q", *report["remove"])
    assert not [found for found in lint_workflows(repo.root) if found.startswith("workflow-parser")]


def test_outputs_and_context_survive_in_a_real_run(repo, act, tmp_path):
    second = f"""
    second:
      needs: test
      runs-on: ubuntu-latest
      strategy: {{matrix: {{n: "${{{{ fromJSON(needs['test'].outputs.list) }}}}"}}}}
      steps:
        - run: echo "${{{{ github.workflow }}}} $SHARED ${{{{ matrix.n }}}} [${{{{ inputs.x }}}}]" >> {tmp_path}/log
    """
    text = workflow(
        on="push: {branches: [main], paths: [a/**]}\nworkflow_dispatch: {inputs: {x: {default: d}}}",
        job="runs-on: ubuntu-latest\noutputs: {list: '${{ steps.s.outputs.list }}'}",
        steps='- {id: s, run: \'echo "list=[1,2]" >> "$GITHUB_OUTPUT"\'}',
        top="name: Old name\nenv: {SHARED: top}",
        more=second,
    )
    (entry,) = imported(repo, a=text)["imported"]
    assert entry["keep_for"] == ["workflow_dispatch"]
    before = repo.generate().commit()
    run = act(repo.root, "push", {"ref": "refs/heads/main", "before": before, "after": repo.commit("a/x.c")})
    assert run.returncode == 0, run.stdout
    assert sorted((tmp_path / "log").read_text().splitlines()) == ["Old name top 1 []", "Old name top 2 []"]


def test_each_event_keeps_its_own_filter(repo):
    imported(
        repo,
        a=workflow(
            "pull_request: {paths: [a/**, '!**.md']}\npush: {branches: [main, 'v*']}\nschedule: [cron: 1 2 * * *]"
        ),
        b=workflow("push: {branches-ignore: [wip], paths-ignore: [a/**, '!a/x.c']}"),
    )

    def selected(event, file):
        return names(repo.plan("--event", event, "--files", file))

    on = generated(repo, "ci-gen.yml")["on"]
    assert on.keys() == {"pull_request", "push", "schedule", "workflow_dispatch"}
    assert [selected("pull_request", file) for file in ("a/x.c", "a/README.md", "top.c")] == [{"a"}, set(), set()]
    assert [selected("push", file) for file in ("a/x.c", "a/README.md")] == [{"a", "b"}, {"a"}]


def test_patterns_that_matched_nothing_do_not_come_alive(repo):
    (entry,) = imported(repo, a=workflow("pull_request: {paths: [./a/**, a/, '*.{c,h}', b/**]}"))["imported"]
    assert len([note for note in entry["notes"] if "matches nothing" in note]) == 3
    assert ids(repo.generate().plan("--files", "a/x.c", "top.c")) == []
    assert ids(repo.plan("--files", "b/y.c")) == ["a"]


def test_what_does_not_belong_is_left_with_the_reason(repo):
    left = {
        "release": (workflow("push: {tags: ['v*']}"), "releases"),
        "deploy": (workflow("push:", top="permissions: {pages: write}"), "deployment"),
        "labeler": (workflow("pull_request:", steps="- uses: actions/labeler@v5"), "bot"),
        "closed": (workflow("pull_request: {types: [closed], paths: [a/**]}"), "pull_request (closed)"),
        "target": (workflow("pull_request_target: {paths: [a/**]}"), "secrets"),
        "after": (workflow("workflow_run: {workflows: [A]}"), "workflow_run"),
        "shared": (workflow("workflow_call:"), "call"),
        "nightly": (workflow("schedule: [cron: 1 2 * * *]", top="permissions: {contents: write}"), "deployment"),
        "empty": ("# nothing yet\n", "empty"),
        "broken": ("on: [push\n", "line 2"),
        "list": ("- a\n", "not a workflow"),
        "cycle": (workflow(job="needs: absent"), "absent"),
    }
    report = imported(repo, a=workflow(top="name: A"), **{name: text for name, (text, _) in left.items()})
    reasons = {entry["workflow"]: entry["reason"] for entry in report["left"]}
    assert len(reasons) == len(left) and all(why in reasons[f"{name}.yml"] for name, (_, why) in left.items()), reasons
    assert report["remove"] == [".github/workflows/a.yml"]
    assert any("after.yml waits" in note for note in report["imported"][0]["notes"])
    assert repo.git("status", "--short") == "?? component_specs/"


def test_a_job_that_spans_systems_is_divided(repo):
    job = "runs-on: ${{ matrix.os }}\nstrategy: {matrix: {os: [gpu, windows-2022], v: [x, y]}}"
    steps = f"{STEPS}\n- {{if: runner.os == 'Windows', shell: pwsh, run: dir}}"
    last = "last: {needs: test, runs-on: cpu, steps: [run: ./last]}"
    (entry,) = imported(repo, a=workflow(job=job, steps=steps, more=last))["imported"]
    assert entry["passed_through"] == {"test-others": "it runs on windows-2022"}
    assert [job["state"] for job in repo.generate().json("ci-run", "a/test-linux", "--dry-run")["jobs"]] == [
        "not-run"
    ] * 2
    assert generated(repo, "a_component.yml")["jobs"]["last"]["needs"] == ["test-linux", "test-others"]


def test_a_computed_runner_is_not_taken_for_linux_against_the_evidence(repo):
    computed = "runs-on: ${{ matrix.os }}\nstrategy: {matrix: {os: [%s], v: '${{ fromJSON(vars.V) }}'}}"
    asks = workflow(job="runs-on: ${{ vars.RUNNER }}", steps=f"{STEPS}\n- {{if: runner.os == 'Linux', run: ldd x}}")
    report = imported(repo, asks=asks, mac=workflow(job=computed % "macos-15"), own=workflow(job=computed % "gpu"))
    found = [(entry["on_own_linux"], list(entry["passed_through"].values())) for entry in report["imported"]]
    assert found == [
        (["test"], ["its runner is computed, and may not be Linux"]),
        ([], ["it runs on macos-15"]),
        (["test"], []),
    ]
    assert ["own"] in [entry["suites"] for entry in report["advice"]]


CALL = "on: pull_request\njobs: {call: {uses: ./.github/workflows/callee.yml, strategy: %s}%s}"
CHOOSES = """
second:
  needs: test
  runs-on: ${{ needs.test.outputs.runner }}
  steps: [uses: actions/checkout@v4, run: make]
"""


@pytest.mark.parametrize(
    ("strategy", "more", "passed"),
    [
        ("{fail-fast: false, matrix: {os: [linux, windows]}}", "", {"call-windows-second": "it runs on"}),
        ("{matrix: {n: [x, y]}}", "", {"call": "fail-fast"}),
        ("{fail-fast: false, max-parallel: 1, matrix: {n: [x, y]}}", "", {"call": "max-parallel"}),
        ("{fail-fast: false, matrix: '${{ fromJSON(vars.M) }}'}", "", {"call": "computed"}),
        (
            "{fail-fast: false, matrix: {n: [x, y]}}",
            ", last: {needs: call, runs-on: cpu, steps: [run: 'echo ${{ needs.call.outputs.x }}']}",
            {"call": "outputs"},
        ),
    ],
)
def test_a_matrix_is_unrolled_only_where_that_changes_nothing(repo, strategy, more, passed):
    report = imported(repo, a=CALL % (strategy, more), callee=workflow("workflow_call:", more=CHOOSES))
    found = report["imported"][0]["passed_through"]
    assert found.keys() == passed.keys() and all(why in found[job] for job, why in passed.items())


def test_a_matrix_that_the_inputs_settle_becomes_the_suites(repo):
    on = "workflow_call: {inputs: {os: {type: string, default: \"['gpu', 'windows-gpu',]\"}, n: {type: string}}}"
    matrix = "{os: '${{ fromJSON(inputs.os) }}', n: '${{ fromJSON(inputs.n) }}'}"
    job = "runs-on: [lab, '${{ matrix.os }}']\nstrategy: {matrix: " + matrix + "}"
    caller = "on: pull_request\njobs: {call: {uses: ./.github/workflows/callee.yml, with: {n: '[1, \"3.10\", true]'}}}"
    (entry,) = imported(repo, a=caller, callee=workflow(on, job))["imported"]
    assert (entry["on_own_linux"], list(entry["passed_through"])) == (["call-linux"], ["call-others"])
    planned = ids(repo.generate().plan("--files", "a/x.c"))
    assert [name for name in planned if "linux" in name] == [f"a/call-linux:os=gpu,n={n}" for n in (1, "3.10", "true")]


@pytest.mark.parametrize(("given", "is_script"), [("KEY", True), ("OTHER", False)])
def test_a_called_job_with_an_environment_keeps_its_secrets(repo, given, is_script):
    callee = workflow("workflow_call:", "environment: lab\nenv: {KEY: '${{ secrets.KEY }}'}")
    call = f"{{uses: ./.github/workflows/callee.yml, secrets: {{KEY: '${{{{ secrets.{given} }}}}'}}}}"
    (entry,) = imported(repo, a=f"on: pull_request\njobs: {{call: {call}}}", callee=callee)["imported"]
    assert bool(entry["passed_through"]) != is_script


def test_long_job_ids_and_a_shell_behind_a_wrapper(repo):
    steps = f"{CHECKOUT}\n- {{shell: 'timeout 9 bash -e {{0}}', run: 'echo ${{{{ github.sha }}}}'}}"
    callee = workflow("workflow_call:", steps=steps, more="more: {runs-on: cpu, steps: [run: make]}")
    caller = f"on: pull_request\njobs: {{{'x' * 79}: {{uses: ./.github/workflows/callee.yml}}}}"
    (entry,) = imported(repo, a=caller, callee=callee)["imported"]
    assert len(entry["jobs"]) == 2 and not entry["passed_through"]


@pytest.mark.parametrize(("images", "shell"), [("[gcc, clang]", "sh"), ("[gcc, '']", "bash -e {0}")])
def test_a_job_that_is_not_always_in_a_container_keeps_bash(repo, images, shell):
    job = "container: ${{ matrix.image }}\nstrategy: {matrix: {image: " + images + "}}"
    imported(repo, a=workflow(job=job, steps=f"- run: ./prepare\n{STEPS}"))
    assert only_job(repo, "a")["steps"][0]["shell"] == shell


def test_an_action_that_computes_its_shell_stays_an_action(repo):
    repo.write({"act/action.yml": "runs: {using: composite, steps: [{run: make, shell: '${{ env.SHELL }}'}]}"})
    imported(repo, a=workflow(steps=f"{CHECKOUT}\n- uses: ./act"))
    assert only_job(repo, "a")["steps"][1] == {"uses": "./act"}


def test_an_expression_can_limit_a_step(repo):
    steps = f"{CHECKOUT}\n- run: 'true'\n- {{run: 'true', timeout-minutes: '${{{{ matrix.limit }}}}'}}"
    (entry,) = imported(repo, a=workflow(job="strategy: {matrix: {limit: [5]}}", steps=steps))["imported"]
    job = only_job(repo, "a")
    (limited,) = (step for step in job["steps"] if "timeout-minutes" in step)
    assert not entry["passed_through"] and job["strategy"]["matrix"] == {"limit": [5]}
    assert limited["timeout-minutes"] == "${{ matrix.limit }}" and limited["run"].endswith("--steps 3-3")
    repo.run("bash", ".github/ci-gen/scripts/a.sh")


def test_jobs_that_differ_in_one_step_share_the_others(repo):
    steps = "[uses: actions/checkout@v4, {name: build, run: make all of the library}, {name: test, run: ./%s}]"
    more = "\n".join(f"{name}: {{runs-on: cpu, steps: {steps % name}}}" for name in ("unit-fast", "unit-slow"))
    imported(repo, a=workflow(more=more))
    suite = YAML(typ="safe").load(repo.read("component_specs/a.yml"))["suites"]["unit-slow"]
    assert suite == {"extends": "unit", "change-steps": {"test": {"run": "./unit-slow"}}}


def test_copies_of_pull_requests_are_no_deployment(repo):
    text = workflow("push: {branches: ['pull-request/[0-9]+']}", top="permissions: {packages: write}")
    assert imported(repo, a=text)["left"] == []


def test_a_nightly_workflow_becomes_a_scheduled_suite(repo):
    nightly = workflow("schedule: [cron: 1 2 * * *]", job="env: {HF_TOKEN: '${{ secrets.HF_TOKEN }}'}")
    assert len(imported(repo, a=workflow(), nightly=nightly)["remove"]) == 2
    assert names(repo.generate().plan("--event", "schedule")) == {"nightly"}
    assert names(repo.plan("--files", "a/x.c", "top.c")) == {"a"}


def test_a_scheduled_workflow_never_costs_the_gate(repo):
    nightly = workflow("schedule: [cron: 1 2 * * *]", steps=f"{STEPS}\n- uses: actions/download-artifact@v4")
    report = imported(repo, a=workflow(), nightly=nightly)
    assert report["standalone"] is None and "no gate" in report["left"][0]["reason"]
    assert repo.json("ci-gen", "import", "--dry-run", "a.yml", "nightly.yml")["standalone"]


def test_a_token_does_not_make_a_test_a_deployment(repo):
    text = workflow("push:", top="name: Nightly and release tests\npermissions: {id-token: write}")
    report = imported(repo, **dict.fromkeys(("gpu_tests", "latest", "test-pypi"), text))
    assert [entry["workflow"] for entry in report["imported"]] == ["gpu_tests.yml"]


def test_the_count_says_what_it_leaves_out(repo):
    more = """
    local: {uses: ./.github/workflows/callee.yml, strategy: {matrix: {n: [x, y]}}}
    remote: {uses: some/repo/.github/workflows/test.yml@main}
    windows:
      runs-on: windows-${{ matrix.gpu }}
      strategy: {matrix: "${{ fromJSON(vars.CELLS) }}"}
      steps: [run: dir]
    """
    callee = workflow("workflow_call:", job="strategy: {matrix: {m: [x, y]}}")
    report = imported(repo, a=workflow(more=more), callee=callee, release=workflow("release:"))
    assert report["imported"][0]["on_own_linux"] == ["test", "local"]
    assert [entry["on_own_linux"] for entry in report["left"]] == [[], ["test"]]
    text = repo.run("ci-gen", "import", "--check").stdout
    assert all(part in text for part in ("1 of the 2 jobs", "Not counted: 1 job ", "Not counted: 1 call "))


@pytest.mark.parametrize(
    ("commands", "is_apart"),
    [
        ("export here=$(pwd); cd ..; rm -rf $here", True),
        ('rm -r -f "$PWD"/*', True),
        ('top=$GITHUB_WORKSPACE; mv "${top}" /old', True),
        ('here=$(pwd); rm -rf "$here/build"; rm -f $log; docker rm -f $name', False),
        ("find . -mindepth 1 -exec rm -rf {} +", True),
        ("scratch=$(mktemp -d); rm -rf $scratch", False),
    ],
)
def test_the_scripts_are_kept_out_of_a_workspace_that_is_removed(repo, commands, is_apart):
    imported(repo, a=workflow(steps=f"{CHECKOUT}\n- run: {commands}"))
    assert ("checkout: false" in repo.read("component_specs/a.yml")) == is_apart


def test_a_script_and_a_passed_through_job_make_no_empty_template(repo):
    imported(repo, a=workflow(more="mac: {runs-on: macos-15, steps: [uses: actions/checkout@v4, run: make test]}"))
    assert "templates" not in repo.read("component_specs/_project.yml")


def test_only_the_named_workflows_are_taken(repo):
    release = workflow(steps="- uses: actions/download-artifact@v4")
    repo.write({".github/workflows/a.yml": workflow(), ".github/workflows/release.yml": release}).commit("a/x.c")
    assert "no workflow .github/workflows/aa.yml" in repo.run("ci-gen", "import", "aa.yml", status=2).stderr
    report = repo.json("ci-gen", "import", ".github/workflows/a.yml")
    assert report["standalone"] is None and report["left"] == [
        {"workflow": "release.yml", "reason": "it was not named", "on_own_linux": ["test"]}
    ]
    repo.run("ci-gen", "import", "--check", "a.yml")


def test_jobs_that_wait_for_a_label_take_the_trigger_with_them(repo):
    gpu = workflow("pull_request: {types: [synchronize, labeled]}", job="if: github.event.label.name == 'gpu'")
    assert len(imported(repo, gpu=gpu, a=workflow(), b=workflow())["remove"]) == 3
    assert "labeled" in generated(repo, "ci-gen.yml")["on"]["pull_request"]["types"]
    repo.write({"component_specs/_project.yml": repo.read("component_specs/_project.yml").replace(" labeled,", "")})
    assert "job test can no longer start" in repo.run("ci-gen", "import", "--check", status=1).stdout


def test_a_job_that_only_the_original_can_start_is_named(repo):
    tidy = "tidy: {if: github.event.action == 'closed', runs-on: cpu, steps: [run: ./tidy]}"
    report = imported(repo, a=workflow("pull_request: {types: [synchronize, closed]}", more=tidy))
    assert [entry["reason"] for entry in report["idle"]] == [
        "job tidy can no longer start from the specs, only on pull_request (closed)"
    ]


def test_a_draft_condition_becomes_a_hold_only_where_it_means_the_same(repo):
    tests = {
        "same": "github.event.pull_request.draft == false",
        "more": "github.actor != 'bot' && (github.event_name == 'push' || !github.event.pull_request.draft)",
        "other": "github.event.pull_request.draft == false || github.actor == 'boss'",
    }
    imported(repo, **{name: workflow("pull_request:\npush:", job=f"if: {test}") for name, test in tests.items()})
    assert ids(repo.generate().plan("--draft", "--files", "a/x.c")) == ["other"]
    assert ids(repo.plan("--files", "a/x.c")) == ["more", "other", "same"]
    assert "bot" in only_job(repo, "more")["if"] and "if" not in only_job(repo, "same")


@pytest.mark.parametrize(("label", "prefix"), [("ci:run", "ci:"), ("gpu-run", "gpu-"), ("run-ci", False)])
def test_a_label_condition_becomes_a_hold_if_the_label_can_stay(repo, label, prefix):
    test = f"if: contains(github.event.pull_request.labels.*.name, '{label}')"
    imported(repo, a=workflow("pull_request: {types: [opened, synchronize, reopened, labeled]}", job=test))
    project = YAML(typ="safe").load(repo.read("component_specs/_project.yml"))
    (host,) = project["hosts"].values()
    assert (project["label-prefix"], host.get("hold")) == (prefix, "label" if prefix else None)


def test_the_report_names_the_edits_that_save_most(repo):
    wide = workflow(job="strategy: {matrix: {a: [x, y, z], b: [x, y]}}", steps=f"{CHECKOUT}\n- run: pytest tests")
    hosted = workflow(job="runs-on: ubuntu-latest", steps=f"{CHECKOUT}\n- run: ctest")
    advice = imported(repo, wide=wide, a=workflow(), hosted=hosted)["advice"]
    assert [(entry["kind"], entry["suites"]) for entry in advice] == [
        ("pytest", ["wide"]),
        ("tiers", ["wide"]),
        ("hold", ["a", "wide"]),
    ]


def test_pytest_inside_another_command_is_not_offered_as_tests(repo):
    steps = f"{CHECKOUT}\n- run: |\n    docker run image \\\n      pytest tests"
    assert [entry["kind"] for entry in imported(repo, a=workflow(steps=steps))["advice"]] == ["hold", "silence"]


def test_a_workflow_with_other_triggers_is_kept_for_them(repo):
    on = "pull_request: {paths: [a/**], types: [synchronize, closed]}\npush: {tags: [v1]}\nworkflow_call:"
    report = imported(repo, a=workflow(on))
    assert report["imported"][0]["keep_for"] == ["pull_request (closed)", "push (tags)", "workflow_call"]
    assert report["remove"] == []


def test_names_are_clean_and_free_before_the_originals_go(repo):
    files = ("ci_net", "net", "cuda_component", "gate", "io-workflow", "my tëst", "_project")
    report = imported(repo, **dict.fromkeys(files, workflow()))
    components = {entry["workflow"].removesuffix(".yml"): entry["component"] for entry in report["imported"]}
    wanted = ("ci_net", "net", "cuda-tests", "gate-tests", "io", "my-t-st", "project")
    assert components == dict(zip(files, wanted, strict=True))
    repo.generate().git("rm", "-q", *report["remove"])
    repo.run("ci-gen", "--check")


def test_near_identical_workflows_share_a_template(repo):
    def like(name, labels):
        steps = f"{CHECKOUT}\n- {{name: {name} tests, run: make -C src/{name}}}"
        return workflow(f"pull_request: {{paths: [src/{name}/**]}}", f"runs-on: {labels}", steps)

    imported(repo, **{"test-io": like("io", "cpu"), "test-cuda": like("cuda", "[self-hosted, gpu]")})
    assert repo.read("component_specs/io.yml") == "extends: like-cuda\nhost: cpu\n"
    assert "make -C src/io\n" in repo.generate().read(".github/ci-gen/scripts/io.sh")


def test_quoted_numbers_import(repo):
    step = f"{CHECKOUT}\n- {{run: make, timeout-minutes: '5'}}"
    report = imported(repo, a=workflow(job="timeout-minutes: '30'"), b=workflow(steps=step))
    assert [bool(entry["passed_through"]) for entry in report["imported"]] == [False, True]
    assert only_job(repo, "a")["timeout-minutes"] == 30 + SPARE_MINUTES


def test_an_empty_input_stays_empty(repo, lint_workflows):
    callee = workflow("workflow_call: {inputs: {target: {type: string}}}")
    caller = "on: push\njobs:\n  j:\n    uses: ./.github/workflows/callee.yml\n    with:\n      target:\n"
    imported(repo, callee=callee, a=caller)
    assert not [found for found in lint_workflows(repo.generate().root) if found.startswith("actionlint")]


def test_a_caller_holds_the_permissions_that_its_callee_asks_for(repo):
    callee = workflow("workflow_call:", job="permissions: {checks: write}", top="")
    imported(repo, callee=callee, a="on: {push: {paths: [a/**]}}\njobs: {j: {uses: ./.github/workflows/callee.yml}}")
    assert generated(repo, "ci-gen.yml")["jobs"]["a"]["permissions"] == {"contents": "read", "checks": "write"}


def test_artifacts_of_different_workflows_stay_apart(repo):
    steps = """
    - {uses: actions/upload-artifact@v4, with: {name: dist, path: dist}}
    - {uses: actions/download-artifact@v4, with: {name: dist}}
    - {uses: actions/download-artifact@v4, with: {merge-multiple: true}}
    """
    imported(repo, a=workflow(steps=steps), b=workflow(steps=steps))
    upload, by_name, merged = (step["with"] for step in only_job(repo, "b")["steps"])
    assert (upload["name"], by_name["name"], merged["pattern"]) == ("b--dist", "b--dist", "b--*")


def test_workflows_that_cannot_share_a_run_are_standalone(repo):
    report = imported(
        repo, a=workflow(steps="- uses: actions/download-artifact@v4"), b=workflow("push: {paths: [b/*]}")
    )
    assert "a.yml" in report["standalone"]
    assert generated(repo, "a_component.yml")["on"]["pull_request"]["paths"][0] == "a/**"
    assert only_job(repo, "a")["steps"][0]["with"]["pattern"].startswith("!a-*")  # which leaves out the scripts' logs


def test_a_lock_moves_to_the_only_job(repo):
    imported(repo, a=workflow(top="concurrency: the-gpu"))
    assert only_job(repo, "a")["concurrency"] == "the-gpu"


def test_existing_specs_are_never_overwritten(repo):
    repo.write({".github/workflows/a.yml": workflow(), "component_specs/a.yaml": "mine"}).commit()
    assert "component_specs/a.yaml" in repo.run("ci-gen", "import", status=2).stderr
    assert repo.git("status", "--short") == ""


def test_a_dry_run_writes_nothing_and_text_says_what_to_do(repo):
    repo.write({".github/workflows/a b.yml": workflow(), "a/x.c": ""})
    assert "no difference" in repo.run("ci-gen", "import", "--dry-run").stdout
    assert not (repo.root / "component_specs").exists()
    repo.commit()
    text = repo.run("ci-gen", "import", "-C", "a").stdout
    assert "'.github/workflows/a b.yml'" in text and "ci-gen audit" in text


def test_nothing_to_import(repo):
    assert "ci-gen init" in repo.run("ci-gen", "import", status=2).stderr
    assert imported(repo, status=1, empty="")["imported"] == []
    assert not (repo.root / "component_specs").exists()


@pytest.mark.parametrize("save", [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff---\n" + t.rstrip("\n")])
def test_files_as_people_save_them(repo, save):
    imported(repo, a=save(workflow(steps=f"{CHECKOUT}\n- run: |\n    echo é\n    make")).encode())
    assert "      echo é\n      make" in (repo.root / "component_specs/a.yml").read_bytes().decode()
