"""A step gets GitHub's environment everywhere, and no secret reaches what is kept."""

import base64
import random
import re
import urllib.parse

import pytest

from ci_gen.runtime.job.masks import Masks
from ci_gen.runtime.job.output import Output
from ci_gen.runtime.job.progress import Section
from tests.job.jobs import SCRIPT

SECRET = "hunter2-s3cret"


@pytest.fixture
def runner(tmp_path):
    """The variables of a job in Actions."""
    (tmp_path / "temp").mkdir()
    files = {f"GITHUB_{name}": tmp_path / name for name in ("ENV", "PATH", "OUTPUT", "STEP_SUMMARY")}
    return {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": tmp_path / "temp", **files}


@pytest.fixture(params=["by hand", "in Actions"])
def place(request, runner):
    return runner if request.param == "in Actions" else {}


def kept(suite):
    return "".join(path.read_text(errors="replace") for path in suite.results.rglob("*") if path.is_file())


def test_the_four_files(suite, place):
    first = """\
        printf 'A=one=1\\n\\nB<<END\\ntwo\\n\\nlines\\nEND\\nMODE=later\\n' >> "$GITHUB_ENV"
        mkdir -p 'b 1' b2; for b in 'b 1' b2; do echo "echo $b" > "$b/tool"; chmod +x "$b/tool"; done
        printf '%s\\n' "$PWD/b 1" "$PWD/b2" >> "$GITHUB_PATH"
        echo 'name=it is' >> "$GITHUB_OUTPUT"; echo '## Notes' >> "$GITHUB_STEP_SUMMARY"
        echo "<${A-}>"
    """
    second = {"run": 'echo "<$A|$B|$MODE|$(tool)|$OUT>"', "env": {"OUT": "${{ steps.find.outputs.name }}!"}}
    output = suite.define({"run": first, "id": "find"}, second, env={"MODE": "suite"}).job(env=place)["output"]
    assert "<>" in output
    assert "<one=1|two\n\nlines|later|b2|it is!>" in output
    assert "## Notes" in next(suite.results.glob("*/summary.md")).read_text()
    if place:
        assert place["GITHUB_OUTPUT"].read_text() == "find--name=it is\n"
        assert ("A=one=1\n" in place["GITHUB_ENV"].read_text(), "b2\n" in place["GITHUB_PATH"].read_text()) == (
            True,
            True,
        )


@pytest.mark.parametrize("text", ["no sign", "A<<END\\nnever ended", "=x"])
def test_a_malformed_file_fails_the_step(suite, text):
    record = suite.define({"run": f"printf '{text}\\n' >> $GITHUB_ENV"}, {"run": "true"}).job()
    assert (record["state"], "$GITHUB_ENV" in record["reason"]) == ("failed", True)


def test_a_step_cannot_rename_the_jobs_uploads(suite, runner):
    suite.define({"run": "echo CI_GEN_JOB=mine >> $GITHUB_ENV; echo name=mine >> $GITHUB_OUTPUT"}).job(env=runner)
    assert "mine" not in runner["GITHUB_ENV"].read_text()


def test_a_steps_variable_beats_all_others(suite):
    steps = [
        {"run": "echo MODE=earlier >> $GITHUB_ENV"},
        {"run": 'echo "<$MODE>"', "env": {"MODE": "${{ vars.MODE }}"}},
        {"run": 'echo "<$MODE>"', "env": {"MODE": "own"}},
        {"run": 'echo "<$MODE${CI_STEP_2_MODE-}>"'},
    ]
    suite.define(*steps, env={"MODE": "quick"})
    for env in ({"MODE": "thorough"}, {"CI_STEP_2_MODE": "thorough"}):
        assert re.findall(r"(?m)^<(.*)>$", suite.job(env=env)["output"]) == ["thorough", "own", "earlier"]


def test_a_secret_for_one_step_does_not_end_the_servers_of_others(suite):
    suite.define({"run": "sleep 60 & echo $! > pid"}, {"run": "kill -0 $(<pid)", "env": {"K": "${{ secrets.K }}"}})
    assert suite.read(".github/workflows/a_component.yml").count("scripts/a.sh") == 1


def test_what_an_action_sets_beats_the_suite_and_outlasts_the_process(suite, runner):
    steps = [{"run": "echo A=step >> $GITHUB_ENV"}, {"uses": "./x"}, {"run": 'echo "<$A $B $C $MY_TOKEN>"'}]
    suite.define(*steps, env={"A": "suite", "B": "suite", "C": "suite"})
    suite.run(SCRIPT, "--steps", "1-1", "--results", suite.results, env=runner | {"B": "suite", "C": "suite"})
    later = runner | {"A": "step", "B": "action", "C": "suite", "MY_TOKEN": SECRET}
    assert (
        "<step action suite ***>" in suite.run(SCRIPT, "--steps", "3-3", "--results", suite.results, env=later).stdout
    )


def test_a_variable_built_from_a_modules(tmp_path, lmod):
    from tests.job.jobs import Suite

    suite = Suite(tmp_path / "project", {"modules/rocm/6": "#%Module\nsetenv ROCM_PATH /opt/rocm-6\n"})
    env = {"LIB": "${{ env.ROCM_PATH }}/lib", "FLAGS": "${{ env.FLAGS }} -O2"}
    host = {"setup": "module use modules; declare -x FROM_SETUP=1"}
    suite.define(
        {"run": 'echo "<$LIB|$FLAGS|$FROM_SETUP>"'}, host=host, modules="rocm/${{ matrix.v }}", matrix={"v": 6}, env=env
    )
    assert "</opt/rocm-6/lib|-g -O2|1>" in suite.job(env=lmod | {"FLAGS": "-g"})["output"]


@pytest.mark.parametrize(
    "command",
    [
        'echo "::add-mask::$t"',
        'echo "  ##[add-mask]$t" >&2',
        'set -x; echo "::add-mask::$t"',
        'printf ::add-m; sleep .1; echo "ask::$t"',
    ],
)
def test_add_mask(suite, place, command):
    later = """t=$(<vault); echo "a $t b"; echo "$t" >> $GITHUB_STEP_SUMMARY
        printf 'u:%s' "$t" | base64; echo "$t FAILED"; echo x PASSED"""
    steps = [{"run": f"t=$(<vault); {command}"}, {"run": later, "results": {"passed": "PASSED", "failed": "FAILED"}}]
    record = suite.write({"vault": SECRET}).define(*steps).job(env=place)
    console = re.sub(r"(?m)^::\w{32}::\n::add-mask::.*\n", "", record["output"])
    assert "a *** b" in console
    assert (console != record["output"]) == bool(place)  # the runner is told, outside the fold
    for text in (console, kept(suite), place["GITHUB_STEP_SUMMARY"].read_text() if place else ""):
        assert "hunter2" not in text
        assert base64.b64encode(f"u:{SECRET}".encode()).decode()[4:-4] not in text


def test_a_secret_stays_masked_in_later_processes_and_is_not_uploaded(suite, runner):
    steps = [
        {"run": 'echo "$T" > file', "env": {"T": "x:${{ secrets.T }}"}},
        {"uses": "./x"},
        {"run": "cut -c3- file; false"},
    ]
    suite.define(*steps).results = runner["RUNNER_TEMP"] / "ci-jobs"
    suite.run(SCRIPT, "--steps", "1-1", env=runner | {"CI_STEP_1_T": f"x:{SECRET}", "CI_MASK_T": SECRET})
    suite.run(SCRIPT, "--steps", "3-3", env=runner, status=1)
    assert (suite.record()["steps"][2]["tail"], "hunter2" in kept(suite)) == ("***", False)
    assert "CI_MASK_T: ${{ secrets.T }}" in suite.read(".github/workflows/a_component.yml")


def test_masking_changes_no_verdict(suite):
    step = {
        "run": "echo ::add-mask::FAIL; echo a PASSED; echo b FAILED",
        "results": {"passed": "PASSED", "failed": "FAILED"},
    }
    assert suite.define(step).job()["state"] == "failed"


def test_however_output_is_cut_no_part_of_a_secret_is_kept(tmp_path, capfd):
    rng = random.Random(7)
    secrets = ["Qq/Zz+Qq=77", "Qq/Zz+Qq=77-and-more", "line-one\nXx line two"]
    forms = [*secrets, *map(urllib.parse.quote_plus, secrets[:2])]
    for _ in range(200):
        data = "".join(rng.choice([*forms, " ", "\n", "plain", "y" * 4090]) + " " for _ in range(12)).encode()
        masks = Masks()
        for secret in secrets:
            masks.add(secret)
        output, start = Output(tmp_path / "log", masks, Section("x")), 0
        while start < len(data):
            size = rng.choice([1, 3, 50, 5000])
            output.write(data[start : start + size])
            start += size
        output.close()
        assert not re.search("Qq|Zz|77|more|Xx|one", (tmp_path / "log").read_text() + output.tail())
