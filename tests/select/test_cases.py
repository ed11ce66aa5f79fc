"""Twenty-four ways in which change selection goes wrong elsewhere, each on real repositories."""

import json

import pytest
from ruamel.yaml import YAML

from tests.helpers import HOSTS, ids
from tests.select.hub import ALL, STEP, ZERO, gate, pull_request, push


def workflow(repo, name="ci-gen"):
    return YAML(typ="safe").load(repo.read(f".github/workflows/{name}.yml"))


def state(clone):
    """Every file of a checkout, .git included."""
    return {path: path.read_bytes() for path in clone.root.rglob("*") if path.is_file()}


def test_01_shallow_clone_has_no_merge_base(hub):
    base = hub.many(200, "ib/a.c")
    hub.branch("feat")
    head = hub.commit("gpu/a.c")
    clone = hub.checkout(head, into=hub.checkout(base))
    assert hub.select(clone, "pull_request", pull_request(base, head)).chosen == {"gpu"}
    clone.git("remote", "set-url", "origin", (hub.folder / "gone").as_uri())
    lost = hub.select(clone, "pull_request", pull_request(base, head))
    assert (lost.chosen, ids(lost.plan)) == (ALL, ["gpu", "ib"])
    assert "git fetch failed" in lost.summary


@pytest.mark.parametrize("depth", [1, 2, None])
def test_02_stale_base(hub, depth):
    base = hub.commit("ib/a.c")
    hub.branch("feat")
    head = hub.commit("gpu/a.c")
    clone = hub.checkout(hub.test_merge(base, head), depth=depth)
    assert hub.select(clone, "pull_request", pull_request(hub.a, head)).chosen == {"gpu"}


def test_03_force_push(hub):
    hub.branch("feat")
    old = hub.commit("ib/a.c")
    hub.branch("feat")
    new = hub.commit("gpu/a.c")
    assert hub.push(old, new).chosen == {"gpu", "ib"}
    hub.git("reflog", "expire", "--expire=now", "--all")
    hub.git("gc", "-q", "--prune=now")
    assert hub.push(old, new, "refs/heads/feat").chosen == {"gpu"}
    assert hub.push(old, new).chosen == ALL


def test_04_first_push_of_a_branch(hub):
    hub.branch("feat")
    hub.commit("gpu/a.c")
    assert hub.push(ZERO, hub.commit("docs/a.md"), "refs/heads/feat").chosen == {"gpu"}
    assert hub.push(ZERO, hub.a).chosen == ALL
    hub.git("checkout", "-q", "--orphan", "unrelated")
    unrelated = hub.push(ZERO, hub.commit("docs/b.md"), "refs/heads/unrelated")
    assert "shares no history" in unrelated.plan["everything"]


def test_05_tag_push(hub):
    commit = hub.commit("gpu/a.c")
    hub.git("tag", "v1")
    first = hub.push(ZERO, commit, "refs/tags/v1")
    for tag in ("v2", "v3"):
        hub.commit("ib/a.c")
        hub.git("tag", tag)
    assert first.chosen == ALL
    assert hub.push(ZERO, commit, "refs/tags/v1").plan == first.plan


def test_06_merge_queue(hub):
    hub.branch("queue")
    first, second = hub.commit("gpu/a.c"), hub.commit("docs/a.md")
    event = {"merge_group": {"base_sha": first, "head_sha": second, "base_ref": "refs/heads/main"}}
    assert hub.select(hub.checkout(second), "merge_group", event).chosen == {"gpu"}


def test_07_pushes_never_cancel_each_other(hub):
    group = workflow(hub)["concurrency"]["group"]
    assert group.startswith("ci-gen-${{ github.event_name == 'pull_request' && ")
    assert group.endswith("|| github.run_id }}")
    assert "concurrency" not in workflow(hub, "gpu_component")


@pytest.mark.parametrize("renames", ["true", "copies", "false"])
def test_08_a_move_selects_both(hub, renames):
    hub.git("mv", "gpu/a.c", "ib/b.c")
    after = hub.commit()
    clone = hub.checkout(after)
    clone.git("config", "diff.renames", renames)
    assert hub.push(hub.a, after, clone=clone).chosen == {"gpu", "ib"}


@pytest.mark.parametrize("name", ["gpu/größe.c", "gpu/a\nb.c", 'gpu/"q" \\.c', "gpu/\udcff.c", "gpu/160000"])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_09_odd_names(hub, name, locale):
    selection = hub.change(name, env={"LC_ALL": locale})
    assert selection.plan["components"] == [{"name": "gpu", "reasons": [f"{name} matches gpu/**"]}]


@pytest.mark.parametrize("ignore", ["none", "all"])
def test_10_submodule_bump(hub, ignore):
    hub.respec(project=HOSTS + "ignore: ['**.md']", gpu=STEP + "paths: [gpu/**, ext/lib/src/**]")
    commits = []
    for link in ("1" * 40, "2" * 40):
        hub.git("update-index", "--add", "--cacheinfo", f"160000,{link},ext/lib")
        hub.git("commit", "-qm", "bump")
        commits.append(hub.git("rev-parse", "HEAD"))
    clone = hub.checkout(commits[1])
    clone.git("config", "diff.ignoreSubmodules", ignore)
    assert hub.push(*commits, clone=clone).chosen == {"gpu"}


@pytest.mark.parametrize("files", [400, 3500])
def test_11_long_file_lists(hub, files):
    assert hub.change(*(f"docs/{n}.md" for n in range(files)), "ib/a.c").chosen == {"ib"}
    assert "paths" not in json.dumps(workflow(hub)["on"])


def test_12_checkout_of_another_user(hub):
    after, home = hub.commit("gpu/a.c"), hub.folder / "home"
    home.mkdir()
    env = {"HOME": home, "GIT_CONFIG_GLOBAL": home / ".gitconfig", "GIT_TEST_ASSUME_DIFFERENT_OWNER": 1}
    assert hub.push(hub.a, after, clone=hub.checkout(after, depth=2), env=env).chosen == {"gpu"}
    assert not list(home.iterdir())


def test_13_reused_workspace(hub):
    clone = hub.checkout(hub.a)
    clone.git("branch", "main")
    clone.git("update-ref", "refs/remotes/origin/main", hub.a)
    main = hub.commit("ib/a.c")
    hub.branch("feat", main)
    head = hub.commit("gpu/a.c")
    for commit, name, event, chosen in [
        (main, "push", push(hub.a, main), {"ib"}),
        (head, "pull_request", pull_request(main, head), {"gpu"}),
        (head, "push", push(ZERO, head, "refs/heads/feat"), {"gpu"}),
    ]:
        before = state(hub.checkout(commit, into=clone))
        assert hub.select(clone, name, event).chosen == chosen
        assert state(clone) == before


def test_14_negation(hub):
    hub.respec(
        project=HOSTS + "ignore: ['gpu/**/*.md', '!gpu/api.md']",
        gpu=STEP + "paths: [gpu/**, '!gpu/**/*.md', gpu/api.md]",
    )
    paths = ["ib/a.c", "gpu/x.md", "gpu/d/x.md", "gpu/api.md", "gpu/a.c"]
    assert [hub.change(path).chosen for path in paths] == [{"ib"}, set(), set(), {"gpu"}, {"gpu"}]
    hub.specs(None, gpu=STEP + "paths: ['!docs/**']")
    assert "exclusions alone" in hub.run("ci-gen", status=2).stderr


def test_15_dot_folders(hub):
    hub.respec(gpu=STEP + "paths: [gpu/**, '**/*.cmake']")
    for path in ("gpu/.config", "gpu/.ci/run.sh", ".ci/x.cmake", "top.cmake"):
        assert hub.change(path).chosen == {"gpu"}


def test_16_patterns_that_never_match(hub):
    hub.respec(gpu=STEP + "paths: [./gpu/**]")
    assert hub.change("gpu/a.c").chosen == {"gpu"}
    hub.git("mv", "gpu", "accel")
    assert hub.change().chosen == ALL
    assert "gpu.yml:3:9: warning: 'gpu/**' matches no file" in hub.run("ci-gen").stderr
    assert "gpu.yml:3" in hub.run("ci-gen", "audit", status=1).stdout


def test_17_outputs_do_not_grow(hub):
    small, listing = hub.change("gpu/a.c"), hub.folder / "plan.json"
    large = hub.change(*(f"gpu/{n:0100}" for n in range(10_000)), env={"CI_PLAN_DIR": hub.folder})
    assert (large.chosen, large.outputs) == ({"gpu"}, small.outputs)
    assert len(large.summary) < 1000
    assert len(json.loads(listing.read_text())["files"]["changed"]) == 10_000


def test_18_names_stay_text(hub):
    selection = hub.change("gpu/$(touch MARK).c", "gpu/x\nrun=false", "gpu/##[error]x")
    assert (selection.chosen, set(selection.outputs)) == ({"gpu"}, {"plan", "expected"})
    assert "##[" not in selection.log
    assert not list(hub.folder.rglob("MARK"))
    jobs = [job for name in ("ci-gen", "gpu_component") for job in workflow(hub, name)["jobs"].values()]
    commands = [step["run"] for job in jobs for step in job.get("steps", ()) if "run" in step]
    assert len(commands) == 3
    assert "${{" not in "".join(commands)


def test_19_outputs_hold_no_outside_text(hub):
    hub.branch("feat")
    head = hub.commit("gpu/MARKER.c", "MARKER", message="MARKER")
    event = pull_request(hub.a, head, ["ci:MARKER"])
    event["pull_request"] |= {"title": "MARKER", "body": "MARKER"}
    assert "marker" not in json.dumps(hub.select(hub.checkout(head), "pull_request", event).outputs).lower()
    assert gate(hub, "", select="success", gpu="skipped", ib="skipped").returncode == 1


def test_20_nothing_selected(hub):
    outputs = hub.change("docs/a.md").outputs
    assert outputs["plan"] == "{}"
    assert workflow(hub)["jobs"]["gpu"]["if"] == "${{ fromJSON(needs.select.outputs.plan || '{}').gpu }}"
    assert gate(hub, outputs["expected"], select="success", gpu="skipped", ib="skipped").returncode == 0


@pytest.mark.parametrize(("a", "b", "shards"), [(64, 4, [256]), (257, 1, [256, 1]), (72, 4, [256, 32])])
def test_21_more_than_256_cells(hub, a, b, shards):
    hub.respec(gpu=STEP + f"paths: core/**\nmatrix: {{a: {list(range(a))}, b: {list(range(b))}}}")
    selection = hub.change("core/a.c")
    cells = [matrix["include"] for matrix in json.loads(selection.outputs["plan"])["gpu"].values()]
    assert len(workflow(hub, "gpu_component")["jobs"]) == len(shards)
    assert [len(shard) for shard in cells] == shards
    assert [c for shard in cells for c in shard] == [j["matrix"] for j in selection.plan["jobs"] if j["matrix"]]
    assert [job["outer"] for job in json.loads(selection.outputs["expected"])["jobs"]].count("gpu") == len(shards)


def test_22_values_stay_as_typed(hub):
    hub.respec(gpu=STEP + "paths: gpu/**\nmatrix: {cuda: [12.1, 12.10], debug: [yes, no]}")
    cells = [tuple(job["matrix"].values()) for job in hub.change("gpu/a.c").plan["jobs"]]
    assert cells == [("12.1", "yes"), ("12.1", "no"), ("12.10", "yes"), ("12.10", "no")]
    text = hub.read(".github/workflows/gpu_component.yml")
    assert '{"cuda":["12.1","12.10"],"debug":["yes","no"]}' in text


def test_23_one_required_check(hub):
    entry = workflow(hub)
    assert (list(entry["on"]["pull_request"]), entry["on"]["merge_group"]) == (["types"], None)
    check = entry["jobs"].pop("gate")
    assert (check.get("name"), check["if"], check["needs"]) == (None, "${{ always() }}", list(entry["jobs"]))


@pytest.mark.parametrize(
    ("select", "gpu", "status"),
    [("success", "skipped", 1), ("failure", "skipped", 1), ("success", "cancelled", 1), ("success", "success gpu", 0)],
)
def test_24_skipped_is_not_passed(hub, select, gpu, status):
    expected = hub.change("gpu/a.c").outputs["expected"] if select == "success" else ""
    assert gate(hub, expected, select=select, gpu=gpu, ib="skipped").returncode == status
