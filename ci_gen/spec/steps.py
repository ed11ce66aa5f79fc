"""Build a suite's steps."""

import re
from typing import Any

from ci_gen.runtime.core.cells import Cell
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Text, given, listed, text, typed, words
from ci_gen.spec.matrix import conditions
from ci_gen.spec.model import Data, Step
from ci_gen.spec.schema import SANITIZERS

_ACTION_ONLY = ("with", "id", "if", "continue-on-error")
_RUN_ONLY = ("run", "working-directory", "silence-minutes", "results", "active", "sanitize", "benchmark")


def build_step(entry: Any, cells: tuple[Cell, ...], silence: float | None, problems: Problems) -> Step:
    spec = given(entry)
    when = conditions(spec.get("when"), cells, "this `when`", problems) if cells else []
    always = typed(spec.get("always", False))
    if "uses" in spec:
        _refuse(spec, _RUN_ONLY, "a `uses` step", "make it a step of its own, with `run`", problems)
        action = {key: value for key, value in spec.items() if key not in ("when", "always")}
        return Step(name=spec.get("name", spec["uses"]), action=action, when=when, always=always)
    _refuse(spec, _ACTION_ONLY, "a `run` step", "use `when` or `always` to say when it runs", problems)
    run = spec.get("run", text("", entry.at))
    if not run.strip():
        problems.add(entry.at, "the step has nothing to do", "give it `run` or `uses`")
    check_no_expression([run, *listed(spec.get("working-directory"))], problems)
    if "benchmark" in spec:
        _refuse(spec, ("sanitize",), "a benchmark", "make it a step of its own", problems)
    return Step(
        name=spec.get("name") or run.strip().partition("\n")[0][:60],
        run=run,
        when=when,
        env=build_env(spec.get("env"), problems),
        working_directory=spec.get("working-directory"),
        timeout_minutes=typed(spec.get("timeout-minutes")),
        silence_minutes=typed(spec.get("silence-minutes", silence)),
        always=always,
        results=_results(spec["results"], problems) if "results" in spec else None,
        active=_active(spec["active"], problems) if "active" in spec else None,
        sanitize=_sanitizers(listed(spec.get("sanitize")), spec.get("sanitizer-options", {}), problems),
        benchmark=_benchmark(spec["benchmark"], cells, problems) if "benchmark" in spec else None,
    )


def build_env(spec: Any, problems: Problems) -> dict[str, str]:
    for name in spec or {}:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            problems.add(name.at, f"'{name}' cannot name a variable", "use letters, digits and _, from a letter")
    return dict(spec or {})


def check_no_expression(commands: list[Text], problems: Problems) -> None:
    for command in commands:
        if "${{" in command:
            remedy = "use $MATRIX_NAME, or put the expression in `env` and use that variable"
            problems.add(command.at, "a script cannot hold a ${{ }} expression", remedy)


def _refuse(spec: Data, keys: tuple[str, ...], kind: str, remedy: str, problems: Problems) -> None:
    key: Any
    for key in spec:
        if key in keys:
            problems.add(key.at, f"{kind} cannot have '{key}'", remedy)


def _regex(pattern: Text, problems: Problems, groups: int = 0) -> str:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        problems.add(pattern.at, f"invalid regular expression: {error}", "escape signs such as ( and [ with \\")
        return pattern
    if compiled.groups < groups:
        problems.add(pattern.at, "the pattern has no group for the name", r"add one, as in '^(\S+): active'")
    elif compiled.search("") and compiled.search("\0"):
        problems.add(pattern.at, "the pattern matches every line", "make it match only the lines that are meant")
    return pattern


def _results(entry: Any, problems: Problems) -> Data:
    spec = given(entry)
    results: Data = {key: _regex(spec[key], problems) for key in ("passed", "failed", "skipped") if key in spec}
    if results and not results.keys() >= {"passed", "failed"}:
        # Without `passed` a run of no tests would pass; without `failed`, one with failures.
        problems.add(entry.at, "patterns need both `passed` and `failed`", "add the other")
    if listed(spec.get("junit")):
        results["junit"] = listed(spec["junit"])
    if typed(spec.get("tap")):
        results["tap"] = True
    if not results:
        problems.add(entry.at, "`results` names no source", "give `passed` and `failed`, `junit` or `tap: true`")
    if "name" in spec:
        results["name"] = _regex(spec["name"], problems, groups=1)
    if "failure-status" in spec:
        results["failure_status"] = typed(spec["failure-status"])
    return results


def _active(entry: Any, problems: Problems) -> Data:
    spec = given(entry)
    names = listed(spec.get("names"))
    if not names or "pattern" not in spec:
        problems.add(entry.at, "`active` needs `names` and a `pattern`", r"add, say, pattern: '^(\S+): active'")
        return {}
    after = _regex(spec["after"], problems) if "after" in spec else None
    return {"names": names, "pattern": _regex(spec["pattern"], problems, groups=1), "after": after}


def _sanitizers(tools: list[str], options: Data, problems: Problems) -> dict[str, tuple[str, ...]]:
    chosen = {}
    for tool in (tool for tool in SANITIZERS if tool in tools or "all" in tools):
        chosen[tool] = words(options.get(tool), problems)
        # compute-sanitizer would take the value for the program to run.
        if found := re.search(r"(--kill|--track-unused-memory)[ =](yes|no)\b", " ".join(chosen[tool])):
            problems.add(options[tool].at, f"{found[1]} takes no value", f"write just {found[1]}")
    return chosen


def _benchmark(entry: Any, cells: tuple[Cell, ...], problems: Problems) -> Data:
    spec = given(entry)
    against = {key: spec[key] for key in ("revision", "folder", "cell") if key in spec}
    if len(against) != 1:
        problems.add(entry.at, "a benchmark needs one reference", "give one of `revision`, `folder` and `cell`")
    if "cell" in spec and cells:
        conditions(spec["cell"], cells, "this reference", problems)
    options = words(spec.get("options"), problems)
    return against | {"runs": typed(spec.get("runs", 5)), "options": options}
