"""The planner against plain restatements of its rules, on random input."""

import json
import random
from fnmatch import fnmatchcase
from itertools import combinations

import pytest

from ci_gen.generate.manifest import compile_manifest
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.plan import Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.load import load
from tests.helpers import HOSTS, ids, names
from tests.select.hub import ALL, gate, pull_request, push

PARTS = ["a", "b", "ab", ".c", "é d"]


def matches(pattern, path):
    """Folder by folder, for patterns whose ** stands alone."""
    if not pattern or not path:
        return not pattern and not path
    if pattern[0] == "**":
        return len(pattern) == 1 or any(matches(pattern[1:], path[n:]) for n in range(len(path)))
    return fnmatchcase(path[0], pattern[0]) and matches(pattern[1:], path[1:])


def includes(patterns, path):
    verdicts = [p[0] != "!" for p in patterns if matches(p.lstrip("!").split("/"), path.split("/"))]
    return bool(verdicts) and verdicts[-1]


def reference(specs, ignore, paths):
    paths = [path for path in paths if not includes(ignore, path)]
    if any(not any(includes(spec["paths"], path) for spec in specs.values()) for path in paths):
        return ALL
    chosen = {name for name, spec in specs.items() if any(includes(spec["paths"], path) for path in paths)}
    for _ in specs:
        chosen |= {name for name, spec in specs.items() if chosen.intersection(spec["depends-on"])}
    return chosen


def check(chosen, specs, ignore, paths):
    """An ignored file may still select a component that names only such files."""
    wanted = reference(specs, ignore, paths)
    if ALL in (chosen, wanted):
        assert chosen == wanted, (specs, ignore, paths)
    else:
        claimed = [path for path in paths if any(includes(spec["paths"], path) for spec in specs.values())]
        assert wanted <= chosen <= reference(specs, [], claimed), (specs, ignore, paths)


def random_specs(rng):
    def patterns():
        made = ["/".join(rng.choices([*PARTS, "*", "**", "**", "*.c", "a*"], k=rng.randint(1, 3))) for _ in range(3)]
        return [rng.choice(["", "!"]) * bool(n) + pattern for n, pattern in enumerate(made[: rng.randint(1, 3)])]

    specs = {}
    for name in ("gpu", "ib", "c3", "c4", "c5"):
        earlier = [other for other in specs if rng.random() < 0.2]
        specs[name] = {"host": "cpu", "paths": patterns(), "depends-on": earlier, "steps": {"run": "x"}}
    return specs, patterns()


def random_path(rng):
    return "/".join([*rng.choices(PARTS, k=rng.randint(0, 3)), rng.choice(["x.c", "a.h", ".y"])])


def write(repo, specs, ignore=()):
    texts = {name: json.dumps(spec, ensure_ascii=False) for name, spec in specs.items()}
    return repo.specs(HOSTS + f"ignore: {json.dumps(ignore, ensure_ascii=False)}", **texts)


def test_selection_agrees_with_the_reference(repo):
    rng, outcomes = random.Random(1), set()
    for _ in range(100):
        specs, ignore = random_specs(rng)
        manifest = compile_manifest(load(write(repo, specs, ignore).root))
        for _ in range(30):
            paths = [random_path(rng) for _ in range(rng.randint(1, 3))]
            plan = make_plan(manifest, Request(Change(paths)))
            chosen = ALL if plan.everything else set(plan.reasons)
            check(chosen, specs, ignore, paths)
            assert {job.id for job in plan.jobs} == (set(specs) if chosen == ALL else chosen)
            outcomes.add(chosen if chosen == ALL else len(chosen))
    assert outcomes == {ALL, 0, 1, 2, 3, 4, 5}


@pytest.mark.parametrize("seed", range(4))
def test_and_on_real_histories(hub, seed):
    rng = random.Random(seed)
    specs, ignore = random_specs(rng)
    specs["c5"]["paths"] = ["**/*.h", "**/.y"]
    tree = sorted({random_path(rng) for _ in range(30)})
    start = write(hub, specs, ignore).generate().commit(*tree)
    for _ in range(4):
        hub.branch("main", start)
        base = hub.commit(f"only-on-main/{rng.random()}")
        hub.branch("feat", start)
        edited, removed, moved = rng.sample(tree, 3)
        target = random_path(rng) + "2.h"
        (hub.root / removed).unlink()
        hub.write({target: (hub.root / moved).read_bytes()})
        (hub.root / moved).unlink()
        head = hub.commit(edited)
        clone = hub.checkout(rng.choice([head, hub.test_merge(base, head)]))
        chosen = hub.select(clone, "pull_request", pull_request(rng.choice([start, base]), head)).chosen
        check(chosen, specs, ignore, [edited, removed, moved, target])


def shown(cells, strength):
    return {group for cell in cells for n in range(strength) for group in combinations(sorted(cell.items()), n + 1)}


def test_tiers_and_covering_lose_nothing_that_they_promise(repo):
    rng, saved = random.Random(2), 0
    for _ in range(60):
        axes = {axis: [str(v) for v in range(rng.randint(2, 4))] for axis in "pqrs"[: rng.randint(2, 4)]}
        specs = {}
        for name in "abc":
            exclude = [{axis: rng.choice(axes[axis][1:]) for axis in rng.sample(sorted(axes), 2)} for _ in range(2)]
            matrix = axes | {"exclude": exclude, "include": [{"p": "extra"}] * rng.randint(0, 1)}
            tiers = {"pull_request": rng.choice(["full", "reduced", "pairwise"])}
            covers = [other for other in specs if rng.random() < 0.6]
            specs[name] = {"host": "cpu", "paths": f"{name}/**", "matrix": matrix, "tiers": tiers, "covers": covers}
        manifest = compile_manifest(load(write(repo, specs).root))
        for turn in range(5):
            chosen = rng.sample("abc", rng.randint(1, 3))
            plan = make_plan(manifest, Request(Change([f"{name}/x" for name in chosen]), rotation=turn))
            running = {name: [job.cell for job in plan.jobs if job.suite.id == name] for name in specs}
            for name in chosen:
                every = manifest.suites[name].cells
                stand_ins = [cell for other in chosen if name in specs[other]["covers"] for cell in running[other]]
                tested = [c for c in every if c in running[name] or any(c.items() <= s.items() for s in stand_ins)]
                strength = {"reduced": 1, "pairwise": 2, "full": 4}[specs[name]["tiers"]["pull_request"]]
                assert shown(tested, strength) == shown(every, strength)
                assert not [cell for cell in running[name] if cell in stand_ins]
                left_out = [out.job.cell for out in plan.left_out if out.job.suite.id == name]
                assert sorted(map(str, running[name] + left_out)) == sorted(map(str, every))
                saved += len(left_out)
    assert saved > 1000


GRID = "host: cpu\nmatrix: {d: [y, n], s: [w, o]}\nsteps: {run: x}\n"


def test_cells_rotate_by_pull_request(hub):
    hub.respec(gpu=GRID + "paths: gpu/**\ntiers: {pull_request: reduced}")
    hub.branch("feat")
    head = hub.commit("gpu/a.c")
    clone = hub.checkout(head)
    runs = [hub.select(clone, "pull_request", pull_request(hub.a, head, number=n)) for n in (8, 9, 8)]
    assert [ids(run.plan) for run in runs[:2]] == [["gpu:d=y,s=w", "gpu:d=n,s=o"], ["gpu:d=y,s=o", "gpu:d=n,s=w"]]
    assert runs[0] == runs[2]
    hub.respec(gpu=GRID + "paths: gpu/**\ntiers: {pull_request: reduced, push: reduced}")
    for number, run in zip((8, 9), runs, strict=False):
        before = hub.git("rev-parse", "HEAD")
        event = push(before, hub.commit("gpu/a.c")) | {"head_commit": {"message": f"Land (#{number})\n\nWhy."}}
        assert ids(hub.select(hub, "push", event).plan) == ids(run.plan)
    hub.branch("feat", head)
    assert ids(hub.plan("--pr", "9")) == ids(runs[1].plan)
    cells = [{"d": "y", "s": "w"}, {"d": "n", "s": "o"}]
    assert json.loads(runs[0].outputs["plan"]) == {"gpu": {"gpu": {"include": cells}}}
    assert "left out: d=y s=o (not in the reduced tier)" in runs[0].summary
    summary = hub.folder / "gate.md"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GITHUB_STEP_SUMMARY", str(summary))
        assert gate(hub, runs[0].outputs["expected"], select="success", gpu="success gpu").returncode == 0
    assert "gpu:d=y,s=o: not in the reduced tier" in summary.read_text()


@pytest.mark.parametrize(
    ("args", "jobs"),
    [
        (["a/x"], 2),
        (["lib/x"], 1),
        (["a/x", "--event", "push"], 4),
        (["lib/x", "--label", "ci:debug"], 2),
        (["lib/x", "--label", "ci:full"], 4),
        (["lib/x", "--label", "ci:a"], 4),
        (["component_specs/a.yml"], 4),
    ],
)
def test_tiers_by_event_cause_and_label(repo, args, jobs):
    tiers = "tiers: {pull_request: {changed: reduced, dependency: smoke}, labels: {debug: debugging}}\n"
    subsets = "subsets: {smoke: {d: y, s: o}, debugging: {d: y}}\n"
    repo.specs(a=GRID + tiers + subsets + "paths: a/**\ndepends-on: lib", lib="host: cpu\npaths: lib/**")
    assert sum(job["component"] == "a" for job in repo.plan("--files", *args)["jobs"]) == jobs


def test_a_reduced_tier_still_runs_every_step(repo):
    steps = "steps: [{run: x}, {run: y, when: {d: y, s: o}}]\n"
    repo.specs(a=GRID.replace("steps: {run: x}\n", steps) + "paths: a/**\ntiers: {pull_request: reduced}")
    for number in range(3):
        assert "a:d=y,s=o" in ids(repo.plan("--files", "a/x", "--pr", number))


def test_what_is_waited_for_is_selected_and_never_covered(repo):
    repo.specs(
        lint="host: cpu\npaths: lint/**",
        a="host: cpu\npaths: a/**\nneeds: lint",
        big="host: cpu\npaths: big/**\ncovers: lint",
    )
    assert ids(repo.plan("--files", "lint/x", "big/x")) == ["big"]
    assert ids(repo.plan("--files", "lint/x", "big/x", "a/x")) == ["a", "big", "lint"]
    assert {"name": "lint", "reasons": ["a waits for lint"]} in repo.plan("--files", "a/x")["components"]
    assert names(repo.plan("--files", "lint/x")) == {"lint"}


def test_labels_and_all_take_no_job_away(repo):
    repo.specs(
        a=GRID + "paths: a/**", big=GRID + "paths: big/**\ncovers: a", release=GRID + "paths: a/**\nevents: push"
    )
    for label in ("ci:big", "ci:all"):
        assert {job["component"] for job in repo.plan("--files", "a/x", "--label", label)["jobs"]} == {"a", "big"}
    assert len(repo.plan("--all")["jobs"]) == 12
