"""The neighbours of the 24 cases: other events, clones and settings."""

import base64
import http.server
import itertools
import json
import os
import subprocess
import sys

import pytest

from ci_gen.runtime.select.drift import MAX_READ
from ci_gen.runtime.select.expected import Expected, Wanted
from ci_gen.runtime.select.gate import judge
from tests.helpers import HOSTS, Repo, ids
from tests.select.github import serving
from tests.select.hub import ALL, STEP, ZERO, gate, pull_request, push


def test_rewind(hub):
    assert hub.push(hub.commit("ib/a.c"), hub.a).chosen == {"ib"}


def test_deleted_branch_runs_nothing_and_says_so(hub):
    selection = hub.select(hub.checkout(hub.a), "push", push(hub.a, ZERO, "refs/heads/old"))
    assert selection.chosen == set()
    assert "was deleted" in selection.summary


def test_deleted_file_and_mode_change(hub):
    hub.git("rm", "-q", "gpu/a.c")
    assert hub.change().chosen == {"gpu"}
    (hub.root / "ib/a.c").chmod(0o755)
    assert hub.change().chosen == {"ib"}


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("schedule", {}),
        ("workflow_dispatch", {"inputs": None}),
        ("release", {}),
        ("pull_request_target", {}),
        ("", {}),
        ("push", {}),
        ("push", []),
        ("push", push("--upload-pack=x", "1" * 40)),
        ("push", push("1" * 40, "1" * 40)),
        ("pull_request", {"pull_request": None}),
        ("merge_group", {"merge_group": {"head_sha": "1" * 40, "base_ref": "refs/heads/gone"}}),
    ],
)
def test_what_cannot_be_known_runs_everything(hub, name, event):
    selection = hub.select(hub.checkout(hub.a), name, event)
    assert (selection.chosen, ids(selection.plan)) == (ALL, ["gpu", "ib"])


def test_download_without_git(hub):
    after = hub.commit("gpu/a.c")
    clone = hub.checkout(after)
    (clone.root / ".git").rename(hub.folder / "elsewhere")
    assert hub.push(hub.a, after, clone=clone).chosen == ALL


def test_branch_that_main_already_holds(hub):
    hub.commit("ib/a.c")
    assert hub.push(ZERO, hub.a, "refs/heads/feat").chosen == ALL


def test_later_push_to_a_branch_keeps_its_earlier_changes(hub):
    hub.branch("feat")
    assert hub.push(hub.commit("gpu/a.c"), hub.commit("docs/a.md"), "refs/heads/feat").chosen == {"gpu"}


def test_a_release_branch_is_compared_with_its_last_push(hub):
    hub.respec(project=HOSTS + "on: {push: {branches: [main, 'release/**', '**']}}")
    hub.branch("release/1")
    first, second = hub.commit("gpu/a.c"), hub.commit("ib/a.c")
    assert hub.push(first, second, "refs/heads/release/1").chosen == {"ib"}
    assert hub.push(ZERO, second, "refs/heads/release/1").chosen == {"gpu", "ib"}
    assert hub.push(first, second, "refs/heads/feat").chosen == {"gpu", "ib"}


def test_head_checkout_that_merged_a_newer_base(hub):
    hub.commit("ib/a.c")
    hub.branch("feat")
    hub.commit("gpu/a.c")
    hub.git("merge", "-q", "-m", "merge", "main")
    head = hub.git("rev-parse", "HEAD")
    assert hub.select(hub.checkout(head), "pull_request", pull_request(hub.a, head)).chosen == {"gpu"}


def test_rerun_after_the_pull_request_was_merged(hub):
    head = hub.commit("gpu/a.c")
    assert hub.select(hub.checkout(head), "pull_request", pull_request(hub.a, head)).chosen == {"gpu"}


def test_merge_commit_of_an_older_head(hub):
    hub.branch("feat")
    old, new = hub.commit("gpu/a.c"), hub.commit("ib/a.c")
    clone = hub.checkout(hub.test_merge(hub.a, old))
    assert hub.select(clone, "pull_request", pull_request(hub.a, new)).chosen == {"gpu", "ib"}


def test_a_near_but_old_common_ancestor_is_not_taken_for_the_base(hub):
    """Both sides merge an old side branch, so a shallow history shows a common ancestor that is not the best."""
    hub.branch("side")
    hub.commit("docs/side.md")
    hub.branch("main")
    fork = hub.commit("ib/a.c")
    hub.many(20, "docs/main.md")
    hub.git("merge", "-q", "-m", "merge", "side")
    hub.branch("feat", fork)
    hub.git("checkout", hub.a, "--", "ib/a.c")  # undone, which the old ancestor cannot show
    hub.commit()
    hub.many(20, "docs/feat.md")
    hub.git("merge", "-q", "-m", "merge", "side")
    assert hub.push(ZERO, hub.git("rev-parse", "HEAD"), "refs/heads/feat").chosen == {"ib"}


def test_fetches_only_the_history_that_it_needs(hub):
    base = hub.many(300, "docs/a.md")
    hub.branch("feat", base)
    head, trace = hub.commit("gpu/a.c"), hub.folder / "trace"
    assert hub.push(ZERO, head, "refs/heads/feat", env={"GIT_TRACE": trace}).chosen == {"gpu"}
    assert {word for word in trace.read_text().split() if word.startswith("--depth=")} == {"--depth=1", "--depth=8"}


def test_hostile_git_configuration(hub):
    config = hub.folder / "config"
    config.write_text(
        "[diff]\nrelative=true\norderFile=/absent\nexternal=false\nnoprefix=true\n[color]\nui=always\n"
        "[protocol]\nversion=0\n[fetch]\nprune=true\nrecurseSubmodules=true\n[safe]\nbareRepository=explicit\n"
        "[clone]\ndefaultRemoteName=up\n[core]\nabbrev=4\npager=false\n[log]\nshowSignature=true\n"
    )
    hub.branch("feat")
    env = {"GIT_CONFIG_GLOBAL": config, "GIT_DIR": "/absent", "GIT_GLOB_PATHSPECS": 1}
    assert hub.push(ZERO, hub.commit("gpu/a.c"), "refs/heads/feat", env=env).chosen == {"gpu"}


@pytest.fixture
def private_server(hub):
    """The remote over HTTP on loopback, for the holder of a token only."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers.get_all("Authorization") != ["basic " + base64.b64encode(b"x-access-token:T0K").decode()]:
                return self.send_error(401)
            path, _, query = self.path.partition("?")
            env = os.environ | {"GIT_PROJECT_ROOT": str(hub.folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
            env |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command, "GIT_PROTOCOL": "version=2"}
            env |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True).stdout
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

        do_POST = do_GET

    with serving(Handler) as url:
        yield url


def test_private_repository(hub, private_server):
    hub.branch("feat")
    head = hub.specs(None, gpu=STEP + "paths: gpu/**").generate().commit()  # the base's manifest must be fetched too
    clone = hub.checkout(head)
    clone.git("remote", "set-url", "origin", f"{private_server}/remote")
    env = {"GITHUB_SERVER_URL": private_server, "no_proxy": "127.0.0.1"}
    assert hub.push(ZERO, head, "refs/heads/feat", clone, env=env).chosen == ALL
    env["GITHUB_TOKEN"] = "T0K"
    selection = hub.push(ZERO, head, "refs/heads/feat", clone, env=env)
    assert selection.plan["components"] == [{"name": "gpu", "reasons": ["the definition of gpu changed"]}]
    header = "AUTHORIZATION: basic " + base64.b64encode(b"x-access-token:T0K").decode()
    clone.git("config", f"http.{private_server}/.extraheader", header)  # as a checkout that keeps its credentials
    assert hub.push(ZERO, head, "refs/heads/feat", clone, env=env).chosen == {"gpu"}


@pytest.mark.parametrize(
    ("labels", "chosen"),
    [([], {"gpu"}), (["bug", "ib"], {"gpu"}), (["ci:ib"], {"gpu", "ib"}), (["CI: All"], ALL), (["ci:ibb"], {"gpu"})],
)
def test_labels_only_widen(hub, labels, chosen):
    hub.branch("feat")
    head = hub.commit("gpu/a.c")
    selection = hub.select(hub.checkout(head), "pull_request", pull_request(hub.a, head, labels))
    assert selection.chosen == chosen
    assert ("did you mean 'ib'?" in selection.log) == (labels == ["ci:ibb"])


def test_a_new_base_selects_afresh(hub):
    hub.branch("lower")
    lower = hub.commit("gpu/a.c")
    hub.branch("feat", lower)
    head = hub.commit("docs/a.md")
    clone = hub.checkout(hub.test_merge(lower, head))  # GitHub has not merged into the new base yet
    event = pull_request(hub.a, head, action="edited", changes={"base": {"ref": {"from": "lower"}}})
    assert hub.select(clone, "pull_request", event).chosen == {"gpu"}


def test_manual_run(hub):
    clone = hub.checkout(hub.a)
    assert hub.select(clone, "workflow_dispatch", {"inputs": {"components": " ib, "}}).chosen == {"ib"}
    typo = hub.select(clone, "workflow_dispatch", {"inputs": {"components": "gpu ibb"}}, status=2)
    assert (typo.outputs, "did you mean 'ib'?" in typo.log) == ({}, True)


def test_unclaimed_files_are_annotated(hub):
    selection = hub.change("new/a,b:%.c", "docs/a.md")
    assert selection.chosen == ALL
    assert "::warning file=new/a%2Cb%3A%25.c::No component claims" in selection.log
    assert "Ignored: docs/a.md" in selection.summary


def test_the_select_job_loads_only_what_it_needs_and_plans_as_the_command_does(hub):
    before, after = hub.a, hub.commit("gpu/a.c")
    with_options = hub.push(before, after)
    event, output = hub.folder / "event", hub.folder / "output"
    event.write_text(json.dumps(push(before, after)))
    env = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": event, "GITHUB_OUTPUT": output}
    done = hub.run(sys.executable, "-IS", "-Ximporttime", ".github/ci-gen/ci-select", env=env)
    assert dict(line.split("=", 1) for line in output.read_text().splitlines()) == with_options.outputs
    assert "select.planner" in done.stderr
    assert not [name for name in ("urllib", "select.inputs", "select.reuse", "select.command") if name in done.stderr]


def test_bare_python_39_and_the_installed_command_agree(hub, python39):
    hub.branch("feat")
    head = hub.commit("gpu/a.c")
    commands = [(python39, "-IS", ".github/ci-gen/ci-select"), ("ci-select",)]
    bare, installed = (hub.push(ZERO, head, "refs/heads/feat", command=command) for command in commands)
    assert (bare.chosen, bare) == ({"gpu"}, installed)


class TestChangesToTheCI:
    TWO = "paths: gpu/**\nhost: cpu\nsuites: {a: {steps: {run: x}}, b: {steps: {run: %s}}}\n"

    def after(self, hub, **specs):
        hub.specs(**{"project": None, **specs}).generate()
        return hub.change().plan

    def test_only_the_suite_that_changed(self, hub):
        hub.respec(gpu=self.TWO % "y")
        assert ids(self.after(hub, gpu=self.TWO % "z")) == ["gpu/b"]
        assert ids(self.after(hub, gpu=self.TWO % "z" + "# a comment\n")) == []

    def test_only_the_cells_that_changed(self, hub):
        spec = "paths: gpu/**\nhost: cpu\nmatrix: {a: %s}\nsteps: [{run: x}, {run: %s, when: {a: 1}}]"
        hub.respec(gpu=spec % ([1, 2], "y"))
        assert ids(self.after(hub, gpu=spec % ([1, 2, 3], "y"))) == ["gpu:a=3"]
        assert ids(self.after(hub, gpu=spec % ([1, 2, 3], "z"))) == ["gpu:a=1"]

    def test_a_known_failure_selects_only_when_it_goes(self, hub):
        spec = "paths: gpu/**\nhost: cpu\nsteps: {run: x, results: {tap: true}}\nknown-failures: %s"
        hub.respec(gpu=spec % "[a]")
        assert ids(self.after(hub, gpu=spec % "[a, b]")) == []
        assert ids(self.after(hub, gpu=spec % "[b]")) == ["gpu"]

    def test_a_host_reaches_its_suites(self, hub):
        hosts = "hosts: {cpu: {labels: a}, big: {labels: b, modules: %s}}"
        hub.respec(project=hosts % "cuda/12", gpu=STEP.replace("cpu", "big") + "paths: gpu/**")
        assert ids(self.after(hub, project=hosts % "cuda/13")) == ["gpu"]

    def test_new_and_removed_components(self, hub):
        assert ids(self.after(hub, more=STEP + "paths: core/**")) == ["more"]
        (hub.root / "component_specs/more.yml").unlink()
        assert ids(self.after(hub)) == []

    def test_ignore_cannot_hide_them(self, hub):
        hub.respec(project=HOSTS + "ignore: ['**.yml', '.github/**']")
        assert ids(self.after(hub, ib=STEP + "paths: ib/**\nenv: {A: b}")) == ["ib"]

    def test_quotes_count_in_what_is_passed_through(self, hub):
        spec = "host: cpu\npaths: gpu/**\nsteps: [{uses: a/b@c, with: {python: %s}}, {run: x}]"
        hub.respec(gpu=spec % "'3.10'")
        assert ids(self.after(hub, gpu=spec % "3.10")) == ["gpu"]

    def test_a_component_can_ask_to_watch_them(self, hub):
        hub.respec(lint=STEP + "paths: .github/workflows/*", rest=STEP + "paths: '**'")
        assert ids(self.after(hub, ib=STEP + "paths: ib/**\ntimeout-minutes: 5")) == ["ib", "lint"]

    def test_a_clean_merge_can_still_be_stale(self, hub):
        project = HOSTS + "templates: {t: {host: cpu, steps: {run: %s}}}"
        hub.respec(project=project % "old")
        hub.branch("one")
        hub.specs(project % "new").generate().commit()
        hub.branch("two")
        hub.specs(None, zz="extends: t\npaths: core/**").generate().commit()
        hub.git("merge", "-q", "-X", "ours", "-m", "merge", "one")
        assert "run `ci-gen`" in hub.run(".github/ci-gen/ci-select", "--all", status=1).stderr

    def test_a_new_runtime_selects_all(self, hub):
        hub.commit(".github/ci-gen/ci-job")
        assert "the runtime changed" in self.after(hub)["everything"]

    @pytest.mark.parametrize(
        "path",
        [
            "component_specs/gpu.yml",
            "component_specs/new.yaml",
            ".github/workflows/ci-gen.yml",
            ".github/workflows/ib_component.yml",
            ".github/ci-gen/scripts/ib.sh",
            ".github/ci-gen/ci_core.py",
        ],
    )
    @pytest.mark.parametrize("command", [".github/ci-gen/ci-select", "ci-select"])
    def test_drift_fails_the_select_job(self, hub, path, command):
        hub.write({path: (hub.read(path) if (hub.root / path).exists() else "").encode() + b"# edited\n"})
        selection = hub.change(status=1, command=[command])
        assert selection.outputs == {}
        assert f"::error::ci-select: since ci-gen last ran, {path} was" in selection.log
        assert "run `ci-gen`" in selection.log

    def test_drift_among_many_files_is_told_from_the_commit(self, hub):
        hub.commit(*(f"parts/p{number}/x" for number in range(MAX_READ // 2)))
        hub.respec(parts=STEP + "for-each: parts/*")
        assert hub.change("gpu/a.c").chosen == {"gpu"}
        assert "scripts/p7.sh was edited" in hub.change(".github/ci-gen/scripts/p7.sh", status=1).log

    def test_an_edited_manifest_is_drift(self, hub):
        name = ".github/ci-gen/manifest.json"
        hub.write({name: hub.read(name).replace('"prefix":"gpu/"', '"prefix":"none/"')})
        assert "manifest.json was edited" in hub.change(status=1).log

    def test_a_new_folder_is_drift(self, hub):
        hub.commit("parts/a/x.c")
        hub.respec(parts=STEP + "for-each: parts/*")
        assert "the folder parts/b was added" in hub.change("parts/b/x.c", status=1).log

    def test_a_crlf_checkout_is_not(self, hub):
        after = hub.commit("gpu/a.c")
        hub.git("clone", "-q", "-c", "core.autocrlf=true", ".", str(hub.folder / "windows"))
        clone = Repo(hub.folder / "windows")
        assert b"\r\n" in (clone.root / "component_specs/gpu.yml").read_bytes()
        assert hub.push(hub.a, after, clone=clone).chosen == {"gpu"}
        clone.run("ci-gen", "--check")

    def test_changes_to_different_specs_merge_cleanly(self, hub):
        hub.respec(core=STEP + "paths: core/**", hub=STEP + "paths: core/**")
        for name in ("core", "ib"):
            hub.branch(name)
            hub.specs(None, **{name: STEP + f"paths: {name}/**\nenv: {{A: b}}"}).generate().commit()
        hub.git("merge", "-q", "-m", "merge", "core")
        hub.run("ci-gen", "--check")


RESULTS = ["success", "failure", "cancelled", "skipped", "", None]


def test_the_gate_on_every_mix_of_results():
    green = 0
    for planned in ([], ["a"], ["a", "b"]):
        for select, a, b, ran, output in itertools.product(RESULTS, RESULTS, RESULTS, ["x y", "x", ""], [1, 0]):
            results = {"select": select, "a": a, "b": b}
            lines = [f"{job} {result} {ran}" for job, result in results.items() if result is not None]
            expected = Expected(tuple(Wanted(job, inner) for job in planned for inner in "xy")) if output else None
            fine = [
                results[job] == "success" and ran == "x y"
                if job in planned
                else results[job] in ("success", "skipped", None) or (results[job], ran) == ("", "")
                for job in "ab"
            ]
            unreadable = any((results[job], ran) == ("", "") for job in "ab")
            passes = not judge(expected, lines).faults
            assert passes == (select == "success" and bool(output) and all(fine) and not unreadable), (planned, lines)
            green += passes
    assert green == 31


@pytest.mark.parametrize("expected", ["", "{}", "[]", "null", '{"jobs": [{}]}', '{"jobs": {"gpu": ['])
def test_the_gate_is_red_on_a_damaged_output(hub, expected):
    assert gate(hub, expected, select="success", gpu="skipped").returncode == 1


def test_only_a_suite_with_its_own_condition_may_be_skipped(hub):
    hub.respec(gpu=STEP + "paths: core/**\ngithub: {if: github.actor == 'us'}", ib=STEP + "paths: core/**\nneeds: gpu")
    expected = hub.change("core/a.c").outputs["expected"]
    statuses = [gate(hub, expected, select="success", gpu=r + " gpu", ib="success ib").returncode for r in RESULTS[:4]]
    assert statuses == [0, 1, 1, 0]


def test_a_component_narrows_its_triggers(hub):
    on = "on: {push: {branches: ['release/**', '!release/old'], tags: v*, paths: '**'}, schedule: 0 3 * * *}"
    project = HOSTS + "on: {push: {branches: '**', tags: '*'}}\nignore: docs/**\nschedule: [0 3 * * *, 0 4 * * *]"
    hub.respec(project=project, gpu=STEP + "paths: gpu/**\n" + on)
    hub.branch("feat")
    head = hub.commit("ib/a.c")
    clone = hub.checkout(head)
    events = [
        ("push", push(ZERO, head, f"refs/{ref}"))
        for ref in ("heads/release/1", "tags/v1", "tags/x", "heads/release/old")
    ]
    events += [("schedule", {"schedule": f"0 {hour} * * *"}) for hour in (3, 4)]
    events += [("pull_request", pull_request(hub.a, head))]
    runs = ["gpu" in ids(hub.select(clone, *event).plan) for event in events]
    assert runs == [True, True, False, False, True, False, False]
