"""What a job prints around its steps: headings by hand; folds, annotations and a summary in Actions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..core import actions
from ..core.console import markdown, printable, some
from ..core.manifest import Data


def say(line: str) -> None:
    print(printable(line).replace("##[", "## ["), flush=True)


@contextmanager
def section(name: str) -> Iterator[None]:
    if not actions.in_actions():
        say(f"==> {name}")
        yield
        return
    stop, resume = actions.inert()
    print(actions.command("group", name), stop, sep="\n", flush=True)
    try:
        yield
    finally:
        print(resume, "::endgroup::", sep="\n", flush=True)


def step_ended(step: Data) -> None:
    if step["state"] == "timed-out" or (step["state"] != "passed" and actions.in_actions()):
        say(f"The last output of '{step['name']}':")
        for line in step["tail"].split("\n")[-15:] if step["tail"] else ["(none)"]:
            say(f"| {line.expandtabs()}")
    fixed = (step["tests"] or {}).get("now_passing")
    if fixed:
        _announce("warning", f"now passing, so remove from `known-failures`: {some(fixed, 20)}", step["name"])


def job_ended(record: Data, folder: str) -> None:
    verdict = f"{record['id']} {record['state']}"
    if record["state"] == "passed":
        say(f"{verdict} in {record['ended'] - record['started']:.1f} s")
    else:
        _announce("error", record["reason"], verdict)
        say(f"To reproduce: {record['reproduce']}")
    if not actions.in_actions():
        say(f"Record and logs: {folder}")
        return
    lines = [f"### {markdown(verdict)}", "", markdown(record["reason"]), ""]
    lines += ["| Step | State | Seconds | Tests |", "|---|---|--:|---|"]
    for step in record["steps"]:
        tests = step["tests"] or {}
        counts = [f"{tests[key]} {key}" for key in ("passed", "failed", "known", "skipped") if tests.get(key)]
        counts += [f"{run['tool']} {run['state']}" for run in step["sanitizers"]]
        seconds = "" if step["seconds"] is None else f"{step['seconds']:.1f}"
        lines.append(f"| {markdown(step['name'])} | {step['state']} | {seconds} | {', '.join(counts)} |")
    if record["cache"]:
        lines += ["", "Compiler cache: {hits} hits, {misses} misses".format(**record["cache"])]
    if record["state"] != "passed":
        lines += ["", "To reproduce:", "", f"    {printable(record['reproduce'])}"]
    actions.append("GITHUB_STEP_SUMMARY", "\n".join(lines))


def _announce(level: str, message: str, title: str) -> None:
    if actions.in_actions():
        print(actions.command(level, message, title=title), flush=True)
    else:
        say(f"{title}: {message}")
