"""Inputs and their digests, `ci-select --passed`, and which suites may be reused at all."""

import json
import time

import pytest

from ci_gen.generate.manifest import compile_manifest
from ci_gen.runtime.select import balance
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.inputs import with_digests
from ci_gen.runtime.select.plan import Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.runtime.select.titles import Titles
from ci_gen.spec.load import load
from tests.helpers import HOSTS, ids
from tests.select.hub import STEP


def digests(repo, head=None):
    manifest = compile_manifest(load(repo.root))
    plan = make_plan(manifest, Request(Change(everything="all")))
    return with_digests(manifest, plan, str(repo.root), head).brief().inputs


def test_the_work_tree_has_the_digest_that_its_commit_gets(hub):
    seen = [digests(hub)["gpu"]]
    for edit in (
        lambda: hub.write({"gpu/é x.c": "new"}),
        lambda: (hub.root / "ib/a.c").chmod(0o755),
        lambda: (hub.root / "ib/a.c").rename(hub.root / "ib/b.c"),
        lambda: (hub.root / "link").symlink_to("gpu"),
        lambda: hub.write({"docs/.gitattributes": "* -text"}),
    ):
        edit()
        seen.append(digests(hub)["gpu"])
        assert digests(hub, hub.commit())["gpu"] == seen[-1]
    assert len(set(seen)) == 6
    assert digests(hub.write({"docs/a.md": "ignored"}))["gpu"] == seen[-1]


def test_a_suite_takes_in_the_inputs_of_what_it_waits_for_covers_or_depends_on(repo):
    own = {name: STEP + f"paths: {name}/**\ninputs: []\n" for name in "abcde"}
    own["a"] += "needs: b\ncovers: c\ndepends-on: d"
    repo.specs(HOSTS, **own).commit()
    changes = []
    for name in "bcde":
        before = digests(repo)["a"]
        changes.append(digests(repo.write({f"{name}/x": ""}))["a"] != before)
    assert changes == [True, True, True, False]


@pytest.mark.parametrize(
    ("fields", "reused"),
    [
        ({}, True),
        ({"state": "failed"}, False),
        ({"inputs": "other"}, False),
        ({"ended": 1}, False),
        ({"ended": "soon"}, False),
        ({"steps": [{"name": "t", "state": "passed", "tests": {"part": "affected"}}]}, False),
        ({"steps": [{"name": "t", "state": "skipped", "action": "a/b@c", "reason": "only a workflow"}]}, False),
    ],
)
def test_passes_from_a_folder(hub, tmp_path, fields, reused):
    hub.write({"core/a.c": "edited"})
    record = {"version": 1, "id": "gpu", "state": "passed", "inputs": digests(hub)["gpu"], "ended": time.time()}
    (tmp_path / "results/gpu").mkdir(parents=True)
    (tmp_path / "results/gpu/record.json").write_text(json.dumps(record | fields))
    plan = hub.plan("--passed", tmp_path / "results")
    assert (ids(plan), len(plan["reused"])) == ((["ib"], 1) if reused else (["gpu", "ib"], 0))
    if reused:
        assert ids(hub.plan("--passed", tmp_path / "results", "--label", "ci:gpu")) == ["gpu", "ib"]
        assert "no such folder" in hub.run("ci-select", "--passed", "absent", status=2).stderr


def test_a_draft_can_be_previewed(repo):
    repo.specs("hosts: {cpu: {labels: cpu, hold: draft}}", a=STEP + "paths: a/**")
    assert ids(repo.plan("--files", "a/x")) == ids(repo.plan("--files", "a/x", "--draft", "--label", "ci:run")) == ["a"]
    assert [job["cause"] for job in repo.plan("--files", "a/x", "--draft")["held"]] == ["draft"]


@pytest.mark.parametrize(
    ("spec", "reuse"),
    [
        ("steps: {run: curl https://github.com/a/b}", "inputs"),
        ("steps: {run: x}\ngithub: {if: github.event.pull_request.draft == false}", "inputs"),
        ("steps: {run: x, env: {A: '${{ github.workspace }}'}}", "inputs"),
        ("steps: {run: x, env: {A: '${{ secrets.A }}'}}", "commit"),
        ("steps: {run: x, env: {A: '${{ secrets.A }}'}}\nreuse: true", "inputs"),
        ("steps: {run: x}\nreuse: false", "commit"),
        ("steps: {run: 'test $GITHUB_REF = main'}", "commit"),
        ("steps: {run: x}\ncheckout: {ref: other}", "commit"),
        ("steps: {run: x}\ngithub: {environment: pypi}", "commit"),
        ("github: {steps: [{run: x, if: \"github.event_name == 'push'\"}]}", "commit"),
        ("github: {steps: [{run: x, if: github.event.pull_request.draft}]}", "never"),
        ("steps: {run: x, env: {A: '${{ toJSON(github) }}'}}", "never"),
        ("steps: [{run: x}, {run: y, if: \"github.event_name == 'push'\"}]", "commit"),
        ("steps: [{run: x}, {run: y, if: '!github.event.pull_request.draft'}]", "never"),
        ("steps: [{run: x}, {run: y, if: \"matrix.a == 'b'\"}]\nmatrix: {a: [b, c]}", "inputs"),
        ("steps: {run: x}\nimage: a\ncontainer-options: [-e, GITHUB_REF]", "commit"),
        ("steps: {run: x, shell: 'with-ref $GITHUB_REF {0}'}", "commit"),
        ("steps: {run: x}\nmatrix: {a: ['${{ github.ref_name }}']}", "commit"),
        ("steps: {run: 'pytest $(git diff --name-only origin/main)'}", "commit"),
        ("steps: {run: 'make format && git diff --exit-code'}", "inputs"),
        ("steps: {run: git log origin/main.. | ./lint}", "commit"),
        ("steps: [{uses: dorny/paths-filter@v3, id: f}, {run: y, if: steps.f.outputs.gpu}]", "commit"),
        ("steps: [{uses: a/changed-files@v1, id: f}, {run: y, env: {A: '${{ steps.f.outputs.all }}'}}]", "commit"),
        ("steps: [{uses: actions/cache@v6, id: f}, {run: y, if: '!steps.f.outputs.cache-hit'}]", "inputs"),
        ("steps: [{run: x, id: f}, {run: y, if: steps.f.outputs.gpu}]", "inputs"),
        ("github: {steps: [{uses: a/checkout-action@v1, with: oops}, {run: x}]}", "inputs"),
        ("github: {steps: [{uses: actions/checkout@v7, with: oops}, {run: x}]}", "inputs"),
        ("github: {steps: [{uses: a/required-labels@v5}]}", "never"),
        ("steps: [{run: x}, {uses: actions/github-script@v8, with: {script: 'f(context.payload)'}}]", "never"),
        ("steps: {run: x}\ncheckout: {ref: '${{ github.event.pull_request.head.sha }}'}", "commit"),
        ("steps: {run: x, env: {A: '${{ github.event.number }}'}}", "commit"),
        ("steps: {run: x, env: {A: '${{ github.event.pull_request.title }}'}}", "never"),
    ],
)
def test_how_far_a_pass_carries(repo, spec, reuse):
    assert compile_manifest(load(repo.specs(a=f"host: cpu\npaths: a\n{spec}").root)).suites["a"].reuse == reuse


def test_a_name_that_another_job_could_take_stands_for_none(repo):
    def job_id(name):
        spec = STEP + f"paths: a\nsuites: {{x: {{}}, y: {{github: {{name: '{name}'}}}}}}"
        return Titles(compile_manifest(load(repo.specs(a=spec).root))).job_id("a / a-x")

    names = ["other", "a-x", "${{ github.head_ref }}", "on ${{ github.head_ref }}"]
    assert [job_id(name) for name in names] == ["a/x", None, None, "a/x"]


@pytest.mark.parametrize("data", [b"", b"[]", b'{"a": 1}', b'{"a": {"t": "1"}}', b'{"a": {"t": -1}}', b"[" * 3000])
def test_times_of_another_shape_count_as_none(data):
    assert balance.parse(data) == {}
