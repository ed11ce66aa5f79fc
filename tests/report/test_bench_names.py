"""Benchmarks that share a name, and other tools' JSON that shares a key with ours."""

import json

import pytest

from ci_gen.report.bench import compare, files, pairing
from ci_gen.runtime.core.console import UserError

NOISE = (1.0, 1.01, 0.99, 1.005, 0.995)
MARKS = {
    "families": lambda n: {"family_index": n, "per_family_instance_index": 0, "repetition_index": 0},
    "equal arguments": lambda n: {"family_index": 0, "per_family_instance_index": n, "repetition_index": 0},
    "no family index": lambda n: {"repetition_index": 0},
    "aggregates only": lambda n: {"aggregate_name": "median"},
}


def write_runs(folder, times, marks=MARKS["families"], order=list):
    folder.mkdir()
    for run, noise in enumerate(NOISE):
        entries = [{"run_name": "copy", "real_time": time * noise, **marks(n)} for n, time in enumerate(times)]
        (folder / f"{run}.json").write_text(json.dumps({"context": {"executable": "b"}, "benchmarks": order(entries)}))


def verdicts(folder):
    pairs = pairing.pair(files.load([folder / "old"]), files.load([folder / "new"]))
    return {row.path[0]: row.verdict for row in compare.compare(pairs, compare.Options()).benchmarks[0].rows}


@pytest.mark.parametrize("kind", MARKS)
def test_namesakes_are_judged_apart(tmp_path, kind):
    write_runs(tmp_path / "old", [1e3, 1e6], MARKS[kind])
    write_runs(tmp_path / "new", [3e3, 1e6], MARKS[kind])
    assert verdicts(tmp_path) == {"copy (1 of 2)": "slower", "copy (2 of 2)": "same"}


def test_namesakes_pair_by_registration_whatever_ran_first_or_was_filtered_out(tmp_path):
    write_runs(tmp_path / "old", [1e3, 1e6])
    write_runs(tmp_path / "new", [1e3, 1e6], lambda n: MARKS["families"](n + 9), lambda entries: entries[::-1])
    assert set(verdicts(tmp_path).values()) == {"same"}


def test_a_new_namesake_cannot_stand_in_for_the_old_benchmark(tmp_path):
    write_runs(tmp_path / "old", [1e3])
    write_runs(tmp_path / "new", [1e3, 3e3])
    assert verdicts(tmp_path)["copy"] == "missing"


def test_repetitions_of_namesakes_stay_together(tmp_path):
    rows = [(0, 1), (1, 2), (2, 3), (0, 10), (1, 20), (2, 30)]
    entries = [{"name": "copy/8", "repetition_index": index, "real_time": time} for index, time in rows]
    (tmp_path / "a.json").write_text(json.dumps({"benchmarks": entries}))
    samples = files.read(tmp_path / "a.json").metrics["real_time"].values()
    assert [(one.value, one.point.series) for one in samples] == [(2, "copy/* (1 of 2)"), (20, "copy/* (2 of 2)")]


@pytest.mark.parametrize(
    "other",
    [
        {"machine_info": {}, "benchmarks": [{"name": "test_sum", "stats": {"min": 0.001}}], "version": "5.1.0"},
        {"machine_info": {}, "benchmarks": []},
        {"benchmarks": [{"runs": [{"values": [0.1]}]}], "metadata": {"name": "sum"}, "version": "1.0"},
        {"context": {"build": {}}, "benchmarks": [{"name": "scroll", "metrics": {}}]},
        {"benchmarks": {"copy": 1}},
        {"benchmarks": ["copy", "fill"]},
        {"benchmark": True},
        {"benchmark": "copy", "threads": 4, "sizes": [1, 2]},
        {"benchmark": "copy", "host": "n1", "results": [{"name": "a", "score": 2}]},
        [{"benchmark": "copy", "primaryMetric": {}}],
    ],
)
def test_other_json_is_skipped_in_a_folder_and_refused_by_name(tmp_path, other):
    write_runs(tmp_path / "old", [1])
    path = tmp_path / "old/other.json"
    path.write_text(json.dumps(other))
    assert files.load([path.parent]).skipped == [path]
    with pytest.raises(UserError, match="not benchmark results"):
        files.load([path])


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        ({"benchmark": "a", "result": [{"name": "a", "value": 1, "unit": "s"}]}, "did you mean 'results'"),
        ({"benchmark": "a", "check": {"energy": 1}}, "did you mean 'checks'"),
        ({"benchmark": "a", "host": "n1", "results": [{"name": "a", "value": 1, "unit": "s"}]}, "unknown key 'host'"),
        ({"context": {"executable": "b"}, "benchmarks": [{"name": "copy"}]}, "real_time"),
    ],
)
def test_damaged_results_are_not_taken_for_other_json(tmp_path, damaged, message):
    write_runs(tmp_path / "old", [1])
    (tmp_path / "old/x.json").write_text(json.dumps(damaged))
    with pytest.raises(UserError, match=message):
        files.load([tmp_path / "old"])
