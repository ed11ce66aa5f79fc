"""What one `ci-run` takes from the last: the failed tests, and the tests' times."""

import json
from collections import Counter

import pytest

LIST = "cat names"
RUN = 'echo "$CI_TEST" >> "$LOG"; [[ ! -e bad-$CI_TEST ]]'


class Suite:
    def __init__(self, repo, log):
        self.repo, self.log = repo.write({"names": "a\nb\nc\nd\n"}), log

    def define(self, listing=LIST, run=RUN, before="true", results=None, **keys):
        steps = [{"run": before}, {"tests": {"list": listing}, "run": run, "results": results}]
        self.repo.specs(s=json.dumps({"host": "cpu", "paths": "**", "steps": steps, **keys}))
        return self

    def ran(self, *args, bad="", status=None):
        """The tests that ran, in order of their names."""
        for path in self.repo.root.glob("bad-*"):
            path.unlink()
        self.repo.write({f"bad-{name}": "" for name in bad})
        self.log.write_text("")
        self.done = self.repo.run("ci-run", *args, env={"LOG": self.log}, status=status or int(bool(bad)))
        return "".join(sorted(self.log.read_text().split()))


@pytest.fixture
def suite(repo, tmp_path):
    return Suite(repo, tmp_path / "log")


def test_only_the_failed_tests_run_again(suite):
    assert suite.define().ran("s", bad="bd") == "abcd"
    assert suite.ran("--failed", bad="d") == "bd"
    assert "ran only the tests that had failed, and left out 2 tests" in suite.done.stdout
    assert (suite.ran("--failed"), suite.ran("--failed")) == ("d", "")


def test_the_whole_step_runs_again_if_more_was_wrong(suite):
    run = f"{RUN} || exit; [[ -e bad-b && $CI_TEST == a ]] && echo SKIP || echo OK"
    suite.define(run=run, results={"passed": "OK", "failed": "NO", "skipped": "SKIP", "max-skipped": 0})
    assert (suite.ran("s", bad="b"), suite.ran("--failed")) == ("abcd", "abcd")


def test_a_shard_runs_again_alone_only_for_named_tests(suite):
    suite.define(before="[[ ! -e bad-x ]] || ! mkdir $LOG.once", shards=2)
    assert (suite.ran("s", bad="a"), suite.ran("--failed")) == ("abcd", "a")
    assert 0 < len(suite.ran("s", bad="xabcd")) < 4  # one shard fails before its tests, and the other in them
    assert suite.ran("--failed") == "abcd"


def test_shards_divide_by_time_and_one_alone_keeps_its_share(suite):
    suite.define(run='[[ $CI_TEST != a ]] || sleep 2; echo "$CI_TEST" >> "$LOG"', shards=2)

    def shares():
        jobs = json.loads(suite.done.stdout)["jobs"]
        return sorted(job["steps"][1]["tests"]["passed"] for job in jobs)

    assert (suite.ran("s", "--format", "json"), shares()) == ("abcd", [2, 2])
    assert Counter(suite.ran("s", "shard=1") + suite.ran("s", "shard=2")) == Counter("abcd")
    assert len(suite.ran("s", "shard=2")) == 2
    assert (suite.ran("s", "--format", "json"), shares()) == ("abcd", [1, 3])


def test_shards_that_lose_tests_between_them_fail_the_run_until_they_agree(suite):
    suite.define(listing='cat names; if mkdir "$LOG.once" 2>/dev/null; then echo e; fi', shards=2)
    suite.ran("s", status=1)
    assert "its shards listed different tests" in suite.done.stdout
    assert suite.ran("--failed") == "abcd"


def test_a_shard_whose_failed_test_is_gone_cannot_pass_on_another_share(suite):
    suite.define(shards=2).ran("s", bad="ac")
    suite.repo.write({"names": "b\nc\nd\n"})
    suite.ran("--failed", bad="c")
    assert "its shards listed different tests" in suite.done.stdout
