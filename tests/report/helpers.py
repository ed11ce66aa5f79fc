"""Write records and plans, and read the reports on them."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ci_gen.report import records

COMMAND = [str(Path(sys.executable).with_name("ci-report")), "results"]
FAILED_STEP = {
    "name": "tests",
    "state": "failed",
    "reason": "41 tests failed",
    "exit": 0,
    "seconds": 2.5,
    "log": "2-tests.log",
    "tail": "first line\n\x1b[31mzero_fork FAILED\x1b[0m\n",
    "tests": {
        "passed": 7,
        "failed": 41,
        "skipped": 0,
        "known": 1,
        "failures": [{"name": "zero_fork", "detail": "expected 4, got 0"}],
        "known_failures": ["slow_clock"],
        "now_passing": ["old_bug"],
    },
    "sanitizers": [
        {"tool": "memcheck", "state": "failed", "errors": 3, "log": "memcheck.log"},
        {"tool": "racecheck", "state": "missing", "errors": None, "log": "racecheck.log"},
    ],
}


def planned(id):
    suite, _, cell = id.partition(":")
    matrix = dict(pair.split("=") for pair in cell.split(",") if pair)
    return {"id": id, "component": suite, "suite": suite, "host": "cpu", "labels": ["cpu"], "matrix": matrix}


def record(id, state="passed", **more):
    steps = [{"name": "build", "state": "passed", "reason": "", "exit": 0, "seconds": 1, "log": "1-build.log"}]
    if state == "failed":
        steps += [FAILED_STEP, {"name": "package", "state": "not-run", "exit": None, "seconds": None, "log": None}]
    return (
        planned(id)
        | {"version": 1, "state": state, "started": 100, "ended": 104.5, "steps": steps, "reproduce": "./again.sh"}
        | {"machine": {"name": "node1", "runner": "slot 1", "gpus": ["0"]}, "cache": {"hits": 1, "misses": 2}}
        | more
    )


def write(folder, content, name="record.json"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def plan(folder, *ids):
    write(folder, {"everything": None, "components": [], "jobs": list(map(planned, ids))}, "plan.json")


def report(*args):
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, encoding="utf-8")


def states(folder):
    return {job.id: job.state for job in records.load(folder).jobs}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("href", "src")]
        self.ids.add(dict(attrs).get("id"))

    def handle_data(self, data):
        self.text += data


def rendered(text):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)
