"""`ci-report bench` through its command line, on files that the tests write."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ci_gen.cli.report import main
from ci_gen.report.bench import files
from ci_gen.runtime.core.console import UserError

NOISE = (1.0, 1.01, 0.99, 1.005, 0.995)
SIDES = ("--baseline", "old", "--current", "new")


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder; gives the exit status and the report, or the error."""
    monkeypatch.chdir(tmp_path)

    def run(*options, sides=SIDES, form="json"):
        monkeypatch.setattr(sys, "argv", ["ci-report", "bench", *sides, "--format", form, *options])
        status = main()
        out, error = capsys.readouterr()
        return status, error if status == 2 else json.loads(out) if form == "json" else out

    return run


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def runs(folder, values, unit="s", benchmark="solver", count=5, result=None, **more):
    for number, noise in enumerate(NOISE[:count], 1):
        results = [
            {"name": name.split("/"), "value": value * noise, "unit": unit, **(result or {})}
            for name, value in values.items()
        ]
        write(f"{folder}/{number}/{benchmark}.json", {"benchmark": benchmark, "results": results, **more})


def verdicts(report):
    return {"/".join(row["path"]): row["verdict"] for row in report["regions"]}


def cali(records, metric="sum#time.duration", **metadata):
    """A profile of (region, rank, value) records."""
    lines = [
        "__rec=node,id=20,attr=10,data=268,parent=3",
        "__rec=node,id=21,attr=8,data=region,parent=20",
        "__rec=node,id=22,attr=10,data=21,parent=5",
        f"__rec=node,id=23,attr=8,data={metric},parent=22",
        "__rec=node,id=24,attr=10,data=21,parent=1",
        "__rec=node,id=25,attr=8,data=mpi.rank,parent=24",
        "__rec=node,id=26,attr=10,data=588,parent=3",
    ]
    for node, (name, rank, value) in enumerate(records, 100):
        lines += [f"__rec=node,id={node},attr=21,data={name}", f"__rec=ctx,ref={node},attr=23=25,data={value:f}={rank}"]
    metadata = {"executable": "app", **metadata}
    lines += [f"__rec=node,id={node},attr=8,data={key},parent=26" for node, key in enumerate(metadata, 30)]
    attributes = "=".join(str(30 + index) for index in range(len(metadata)))
    data = "=".join(str(value).replace("=", "\\=").replace(",", "\\,") for value in metadata.values())
    return "\n".join([*lines, f"__rec=globals,attr={attributes},data={data}", ""])


def profiles(folder, seconds, count=5, name="app", **metadata):
    for number, noise in enumerate(NOISE[:count]):
        write(f"{folder}/{name}{number}.cali", cali([("main", 0, seconds * noise)], **metadata))


def google(times, unit="ns", **more):
    entries = [{"name": name, "real_time": time, "time_unit": unit, **more} for name, time in times]
    return {"context": {"executable": "./build/micro"}, "benchmarks": entries}


def test_each_verdict_by_whole_path(bench):
    runs("old", {"a/x": 1, "b/x": 1, "c": 1, "gone": 1})
    runs("new", {"a/x": 1.3, "b/x": 0.7, "c": 1.03, "born": 1})
    status, report = bench()
    assert status == 1
    assert verdicts(report) == {"a/x": "slower", "b/x": "faster", "c": "same", "gone": "missing", "born": "new"}
    first = report["regions"][0]
    assert (first["baseline"], first["current"], first["difference"]) == pytest.approx((1, 1.3, 0.3))
    assert first["interval"][0] < 0.3 < first["interval"][1]


@pytest.mark.parametrize(
    ("options", "status"),
    [("", 1), ("--min-effect 25", 0), ("--allowance 300ms", 0), ("--allowance 0.1", 1), ("--allowance 1GB/s", 2)],
)
def test_thresholds(bench, options, status):
    runs("old", {"a": 1})
    runs("new", {"a": 1.2})
    assert bench(*options.split())[0] == status


@pytest.mark.parametrize(
    ("old", "new", "value", "verdict"),
    [
        ("s", "ms", 1000, "same"),
        ("s", "\N{MICRO SIGN}s", 2e6, "slower"),
        ("GB/s", "MB/s", 500, "slower"),
        ("GiB/s", "bytes/sec", 2**30, "same"),
        ("GFLOPS", "MFLOP/s", 2000, "faster"),
        ("MPoints/s", "Points/ms", 1000, "same"),
        ("us/step", "ns/step", 2000, "slower"),
    ],
)
def test_units_and_direction(bench, old, new, value, verdict):
    runs("old", {"a": 1}, old)
    runs("new", {"a": value}, new)
    assert verdicts(bench()[1]) == {"a": verdict}


def test_units_that_do_not_convert(bench):
    runs("old", {"a": 1}, "GB/s")
    runs("new", {"a": 1}, "Gb/s")
    assert "both 'GB/s' and 'Gb/s'" in bench()[1]


def test_values_of_zero(bench):
    runs("old", {"leaks": 0, "none": 0}, "B", result={"better": "lower"})
    runs("new", {"leaks": 64, "none": 0}, "B", result={"better": "lower"})
    assert verdicts(bench("-o", "page.html")[1]) == {"leaks": "slower", "none": "same"}


def test_too_little_data_is_no_pass_even_when_checks_agree(bench):
    runs("old", {"a": 1}, count=1, checks={"norm": 2})
    runs("new", {"a": 1.9}, count=1, checks={"norm": 2})
    status, report = bench()
    assert (status, report["outcome"], verdicts(report)) == (1, "inconclusive", {"a": "inconclusive"})
    assert bench("--allow-inconclusive")[0] == bench("--checks-only")[0] == 0


def test_nothing_in_common_to_judge_is_no_pass(bench):
    runs("old", {"a": 1})
    runs("new", {"a": 1, "b": 1})
    assert bench("--exclude", "a")[1]["outcome"] == "inconclusive"
    assert "no check values" in bench("--checks-only")[1]


def test_one_run_against_several(bench):
    runs("old", {"a": 1, "b": 1})
    runs("new", {"a": 1.2, "b": 1}, count=1)
    assert verdicts(bench()[1]) == {"a": "slower", "b": "same"}


def test_a_file_named_twice_is_one_run(bench):
    runs("old", {"a": 1}, count=1)
    runs("new", {"a": 2}, count=1)
    assert bench(sides=(*SIDES, "new/1", "./new/1/solver.json"))[1]["outcome"] == "inconclusive"


def test_current_files_inside_the_baseline_folder_are_not_baselines(bench):
    runs("old", {"a": 1})
    runs("old/pr", {"a": 2})
    assert bench(sides=("--baseline", "old", "--current", "old/pr"))[1]["regions"][0]["baseline"] == pytest.approx(1)


def test_a_vanished_benchmark_fails(bench):
    runs("old", {"a": 1})
    runs("old", {"a": 1}, benchmark="mesher")
    runs("new", {"a": 1})
    status, report = bench()
    assert (status, report["findings"]) == (1, ["mesher vanished: only the baseline has it."])
    assert bench("--exclude", "mesher")[0] == 0


def test_cells_pair_only_when_the_key_is_ignored(bench):
    runs("old", {"a": 9}, metadata={"device": "cpu", "n": 1000}, checks={"norm": 2.0})
    runs("new", {"a": 1}, metadata={"device": "gpu", "n": 1e3}, checks={"norm": 2.000001})
    status, error = bench()
    assert status == 2 and "differs in device (cpu against gpu). " in error
    options = ("--ignore-metadata", "device", "--checks-only")
    assert bench(*options)[0] == 1
    status, report = bench(*options, "--tolerance", "1e-6")
    assert (status, report["regions"], report["checks"][0]["verdict"]) == (0, [], "same")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (1, 1.0, "same"),
        (0, 1e-300, "differs"),
        (2**60, 2**60, "same"),
        (float("nan"), float("nan"), "differs"),
        (float("inf"), 1, "differs"),
        ([1, 2, 3], [1, 2.1, 3], "differs"),
        ([1, 2, 3], [1, 2], "differs"),
        ({"value": 0, "abs-tolerance": 1e-12}, 1e-13, "same"),
        ({"value": 100, "tolerance": 0.01}, 100.9, "same"),
        (100, {"value": 100.9, "tolerance": 0.01}, "differs"),
    ],
)
def test_check_values(bench, old, new, verdict):
    runs("old", {}, checks={"x": old})
    runs("new", {}, checks={"x": new})
    status, report = bench()
    assert (status, report["checks"][0]["verdict"]) == (int(verdict != "same"), verdict)


@pytest.mark.parametrize(("checks", "verdict"), [({"x": 2}, "differs"), ({}, "missing")])
def test_one_bad_run_fails_a_check(bench, checks, verdict):
    runs("old", {}, checks={"x": 1})
    runs("new", {}, checks={"x": 1})
    runs("new", {}, count=1, checks=checks)
    assert bench()[1]["checks"][0]["verdict"] == verdict


@pytest.mark.parametrize(
    "weeks",
    [
        ("2026-02-28", "2026-03-07", "2026-03-14"),
        ("weekly_20260228", "weekly_20260307", "weekly_20260314"),
        ("v20260228", "v20260307", "v20260314"),
        ("2026/02/28", "2026/03/07", "2026/03/14"),
        ("2026-2-28", "2026-3-7", "2026-3-14"),
        ("2026-W09", "2026-W10", "2026-W11"),
        ("260228-010203_77_x", "260307-010203_77_x", "260314-010203_77_x"),
    ],
)
def test_a_dated_folder_gives_the_latest_that_match(bench, weeks):
    profiles(f"old/{weeks[0]}", 1, cluster="a")
    profiles(f"old/{weeks[0]}", 1, name="retired", executable="retired", cluster="a")
    profiles(f"old/{weeks[1]}", 2, cluster="a")
    profiles(f"old/{weeks[1]}", 7, name="other", cluster="b")
    profiles(f"old/{weeks[2]}", 3, cluster="b")
    profiles("new", 2, cluster="a")
    status, report = bench()
    assert (status, [row["baseline"] for row in report["regions"]]) == (0, [pytest.approx(2)])
    assert bench("--history", "2")[1]["regions"][0]["baseline"] == pytest.approx(1.5)
    profiles(f"old/{weeks[1]}", 1, name="gone", executable="gone", cluster="a")
    assert bench()[1]["findings"] == ["gone vanished: only the baseline has it."]
    profiles("new", 2, cluster="c")
    assert bench()[0] == 2


def test_dates_inside_files(bench):
    profiles("old/b", 1, launchdate=1_700_000_000)
    profiles("old/a", 2, launchdate=1_700_000_000 + 7 * 86400)
    profiles("new", 2)
    assert bench()[1]["regions"][0]["baseline"] == pytest.approx(2)
    both = ("--baseline", "old/a", "old/b", "--current", "new")
    assert bench(sides=both)[1]["regions"][0]["baseline"] == pytest.approx(1.5)


def test_a_batch_may_pass_midnight(bench):
    profiles("old/260306-235000", 1, count=2)
    profiles("old/260307-001000", 1, count=2)
    profiles("new", 1)
    assert len(bench()[1]["regions"][0]["baseline_runs"]) == 4


def test_caliper_runs_pair_by_workload_not_by_incidentals(bench):
    for side, slow in (("old", 1), ("new", 2)):
        for number, noise in enumerate(NOISE):
            for size, seconds in ((10, 1), (20, 8 * slow)):
                command = f"[/{side}/app,-s,{size},-P,spot(output={side}{number}.cali),--out,/{side}/{number}]"
                incidental = {"elapsed_time": noise, "git_sha": side, "hostname": number, "jobid": f"{side}{number}"}
                text = cali([("main", 0, seconds * noise)], cmdline=command, **incidental)
                write(f"{side}/{number}/{size}.cali", text)
    assert [(row["baseline"], row["verdict"]) for row in bench()[1]["regions"]] == [
        (pytest.approx(1), "same"),
        (pytest.approx(8), "slower"),
    ]


def test_folders_of_different_workloads_do_not_pair(bench):
    profiles("old", 8, problem_size=20)
    profiles("new", 1, problem_size=10)
    assert "problem_size (20 against 10)" in bench()[1]


def test_caliper_ranks_are_averaged_and_nanoseconds_converted(bench):
    write("old/a.cali", cali([("main", 0, 1), ("main", 0, 1), ("main", 1, 4)]))
    write("new/a.cali", cali([("main", 0, 3e9)], metric="sum#time.duration.ns"))
    (row,) = bench()[1]["regions"]
    assert (row["baseline"], row["current"], row["unit"]) == (3, pytest.approx(3), "s")


def test_one_tick_of_calipers_rounding_is_no_regression(bench):
    profiles("old", 2e-6)
    profiles("new", 3e-6)
    assert verdicts(bench()[1]) == {"main": "inconclusive"}


def test_google_repetitions_are_one_run(bench):
    write("old/a.json", google([("copy", 100 * noise) for noise in NOISE]))
    write("new/a.json", google([("copy", 0.2 * noise) for noise in NOISE], "us"))
    (row,) = bench()[1]["regions"]
    assert (row["baseline_runs"], row["current_runs"], row["verdict"]) == ([100], [pytest.approx(200)], "inconclusive")


def test_google_aggregates_counters_and_errors(bench):
    for number, noise in enumerate(NOISE):
        for side, rate in (("old", 100), ("new", 50)):
            document = google([("copy_median", noise)], run_name="copy", aggregate_name="median", hits=rate * noise)
            document["benchmarks"].append({"name": "copy_BigO", "run_name": "copy", "aggregate_name": "BigO"})
            write(f"{side}/{number}.json", document)
    assert verdicts(bench()[1]) == {"copy": "same"}
    assert "--better" in bench("--metric", "hits")[1]
    assert verdicts(bench("--metric", "hits", "--better", "higher")[1]) == {"copy": "slower"}
    assert "did you mean 'hits'" in bench("--metric", "hit")[1]
    write("new/9.json", google([("copy", 0)], error_occurred=True, error_message="no device"))
    assert bench()[1]["findings"] == ["copy is missing (failed: no device)."]


def test_a_google_benchmark_that_only_ever_failed_is_reported(bench):
    for number, noise in enumerate(NOISE):
        write(f"old/{number}.json", google([("copy", noise)]))
        write(f"new/{number}.json", google([("copy", noise)]))
    write("new/9.json", google([("fill", 0)], error_occurred=True, error_message="no device"))
    status, report = bench()
    assert (status, verdicts(report)["fill"]) == (1, "missing")


def test_depth_hides_no_failure(bench):
    runs("old", {"a": 9, "a/b": 1, "a/b/c": 1, "a/d": 1})
    runs("new", {"a": 9, "a/b": 1, "a/b/c": 2, "a/d": 1})
    status, text = bench("--depth", "1", form="text")
    assert status == 1 and re.search(r"SLOWER +└ c", text) and "└ b" in text and " d\n" not in text


def test_files_and_plots_with_awkward_names(bench):
    name = "<script>$x^$|\x1b[2J**b**\n::error::é漢"
    for side, rate in (("old", 10), ("new", 5)):
        for number, noise in enumerate(NOISE):
            results = [{"name": name, "at": {"n": n}, "value": rate * noise, "unit": "GB/s"} for n in (1, 10, 100)]
            write(f"{side}/{number}.json", {"benchmark": name, "results": results, "checks": {name: 1}})
    status, text = bench("-o", "out/r.html", "-o", "out/r.md", "-o", "new/r.json", form="text")
    assert status == 1 and "\x1b" not in text and "\n::" not in text
    page = Path("out/r.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 2
    for markup in (page, MarkdownIt().enable("table").render(Path("out/r.md").read_text(encoding="utf-8"))):
        parser, tags = HTMLParser(), []
        parser.handle_starttag = lambda tag, _, tags=tags: tags.append(tag)
        parser.feed(markup)
        assert "script" not in tags and tags.count("td") in (3 * 7 + 4, 4 * 7 + 4)
    assert bench()[1]["findings"][-1].startswith("Skipped 1 file")


def test_markdown_fits_a_comment_and_keeps_failures(bench):
    values = {f"region{number}": 1 for number in range(2000)}
    runs("old", values)
    runs("new", {**values, "region1999": 2})
    text = bench(form="markdown")[1]
    assert len(text) < 65536 and "| region1999 |" in text and "Left out for length" in text


def test_output_never_replaces_an_input(bench):
    runs("old", {"a": 1})
    runs("new", {"a": 1})
    before = Path("old/1/solver.json").read_bytes()
    assert bench("-o", "old/1/solver.json")[0] == 2
    assert Path("old/1/solver.json").read_bytes() == before


PROFILE = cali([("main", 0, 1.5)])
SIMPLE = {
    "benchmark": "b",
    "date": "2026-03-14",
    "metadata": {"k": 1},
    "results": [{"name": ["é"], "metric": "m", "value": [1.5], "unit": "s", "better": "lower", "at": {"n": 1}}],
    "checks": {"c": {"value": 1, "tolerance": 0.1}},
}
CHAIN = "".join(f"__rec=node,id={node + 1},attr=21,data=x,parent={node}\n" for node in range(100, 1200))
BAD = [
    ("a.json", "", "empty"),
    ("a.json", '{\n"benchmark": ', "a.json:2: not valid JSON"),
    ("a.json", "[" * 100_000, "nested"),
    ("a.json", "[1]", "not benchmark results"),
    ("a.json", {"benchmark": "b", "result": []}, "did you mean 'results'"),
    ("a.json", '{"benchmark": "b", "checks": {"x": 1, "x": 2}}', "'x' appears twice"),
    ("a.json", {"benchmark": "b", "results": [{"name": "a", "value": "1,5", "unit": "s"}]}, "results[0].value"),
    ("a.json", {"benchmark": "b", "results": [{"name": "a", "value": 1, "unit": "J"}]}, '"better"'),
    ("a.json", {"benchmark": "b", "results": [{"name": ["a"] * 201, "value": 1, "unit": "s"}]}, "200 deep"),
    ("a.json", google([("copy", float("nan"))]), "finite"),
    ("a.cali", PROFILE.rpartition("__rec=globals")[0], "cut short"),
    ("a.cali", PROFILE + PROFILE, "a.cali:22: a second profile"),
    ("a.cali", "hello\n", "a.cali:1: not a valid Caliper record"),
    ("a.cali", PROFILE.replace("1.500000", "nan"), "finite"),
    ("a.cali", PROFILE + "__rec=node,id=100,attr=21,data=x,parent=100\n", "a.cali:12"),
    ("a.cali", PROFILE + CHAIN, "1,000 deep"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input(bench, name, content, message):
    write(name, content)
    status, error = bench(sides=("--baseline", name, "--current", name))
    assert status == 2 and name in error and message in error


def test_size_limit_and_empty_folder(bench):
    Path("new").mkdir()
    assert "new holds no .cali or .json file" in bench()[1]
    with open("new/trace.cali", "wb") as stream:
        stream.truncate(files.MAX_BYTES + 1)
    assert "128 MiB" in bench()[1]


@pytest.mark.parametrize(("name", "text"), [("a.cali", PROFILE), ("a.JSON", json.dumps(SIMPLE, indent=1))])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_as_other_systems_save_them(bench, name, text, newline):
    write(f"old/{name}", text)
    write(f"new/{name}", "\ufeff" + text.replace("\n", newline).replace("\\u00e9", "e\u0301") + newline)
    (row,) = bench()[1]["regions"]
    assert row["baseline"] == row["current"] == 1.5


@pytest.mark.parametrize(("module", "package"), [("caliperreader", "caliper-reader"), ("scipy", "scipy")])
def test_a_missing_extra_is_explained(bench, module, package):
    profiles("old", 1)
    profiles("new", 1)
    code = f"import sys; sys.modules['{module}'] = None; from ci_gen.cli.report import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "bench", *SIDES], capture_output=True, text=True)
    assert done.returncode == 2 and f"needs {package}; install ci-gen with its 'report' extra" in done.stderr


def test_the_manuals_example_is_read(bench):
    manual = (Path(__file__).parents[2] / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    for side in ("old", "new"):
        write(f"{side}/a.json", re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    report = bench()[1]
    assert list(verdicts(report)) == ["solve/assemble", "axpy/n=1000", "axpy/n=1000000"]
    assert len(report["checks"]) == 2


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([PROFILE, json.dumps(SIMPLE), json.dumps(google([("copy/8", 1.5)]))]), st.data())
def test_damaged_files_are_read_or_refused(tmp_path, text, data):
    tokens = re.findall(r'"[^"]*"|[\w.#]+|.', text, re.DOTALL)
    junk = ["", "0", "-1", "8", "21", "1e999", "NaN", "null", "true", "[]", "{}", "[[]]", '""', "\\", ",", "=", "\n"]
    for _ in range(data.draw(st.integers(1, 2))):
        tokens[data.draw(st.integers(0, len(tokens) - 1))] = data.draw(st.sampled_from(junk))
    write(tmp_path / "f", "".join(tokens))
    try:
        run = files.read(tmp_path / "f")
    except UserError as error:
        assert str(error).startswith(str(tmp_path / "f"))
    else:
        values = [sample.value for regions in run.metrics.values() for sample in regions.values()] if run else []
        assert all(abs(value) <= 1e100 for value in values)
