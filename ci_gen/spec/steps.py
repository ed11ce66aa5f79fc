"""Build a suite's steps."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

from ci_gen.runtime.core.cells import MATRIX_VALUE, Cell, flatten
from ci_gen.runtime.core.console import suggest
from ci_gen.runtime.job.definition import Benchmark, Probe, Results, TestSource
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Map, Text, given, listed, text, typed, whole, words
from ci_gen.spec.matrix import conditions
from ci_gen.spec.model import Step
from ci_gen.spec.schema import SANITIZERS
from ci_gen.spec.templates import Spec, merge

SHELLS = {"bash": "", "sh": "sh -e {0}", "python": "python {0}"}  # as GitHub runs them
_JUDGING = ("results", "active", "sanitize", "benchmark", "tests")
_RUN_ONLY = ("run", "shell", "working-directory", "silence-minutes", *_JUDGING)


def build_steps(suite: Spec, cells: tuple[Cell, ...], problems: Problems) -> tuple[Step, ...]:
    """With no `cells`, nothing is checked against them."""
    entries = _changed(listed(suite.get("steps")), given(suite.get("change-steps")), problems)
    builder = _Builder(cells, typed(suite.get("silence-minutes")), problems)
    actions = [Step(number=0, name="", action=given(entry)) for entry in entries]
    checkouts = [step.uses_checkout if has_own_workspace(suite) else step.is_checkout for step in actions]
    early = checkouts.index(True) if True in checkouts else 0
    steps = [builder.step(number, entry, is_early=number <= early) for number, entry in enumerate(entries, 1)]
    ids = [entry["id"] for entry in map(given, entries) if "id" in entry]
    for place, name in enumerate(ids):
        if not re.fullmatch(r"(?!ci-)[A-Za-z_][\w-]*", name):
            problems.add(name.at, f"'{name}' cannot be a step's id", "use letters, digits, - and _, but not ci- first")
        elif name in ids[:place]:
            problems.add(name.at, f"two steps have the id '{name}'", "rename one")
    return tuple(steps)


def has_own_workspace(suite: Spec) -> bool:
    return typed(suite.get("checkout")) is False


def _changed(entries: list[Map], changes: Spec, problems: Problems) -> list[Map]:
    """With `change-steps` laid over the steps that it names."""
    names = [given(entry).get("name") for entry in entries]
    for name, change in changes.items():
        if name not in names:
            problems.add(name.at, f"no step is named '{name}'", suggest(name, filter(None, names)))
        for place in (place for place, other in enumerate(names) if other == name):
            entries[place] = copy(entries[place])
            entries[place].update(merge(given(entries[place]), given(change)))
    return entries


def _before_checkout(step: Step, spec: Spec, problems: Problems) -> Step:
    """The runtime comes with the checkout, so the workflow runs these commands itself."""
    _refuse(spec, ("silence-minutes", *_JUDGING), "a step before the checkout", "move it after the checkout", problems)
    action = {key: value for key, value in spec.items() if key not in ("when", "always")}
    action.setdefault("shell", "bash")
    return replace(step, name=step.name or first_line(spec.get("run", "")), action=action)


def first_line(run: str) -> str:
    """What a step with no name is called."""
    return run.strip().partition("\n")[0][:60]


class _Builder:
    def __init__(self, cells: tuple[Cell, ...], silence: float | None, problems: Problems) -> None:
        self.cells, self.silence, self.problems = cells, silence, problems

    def step(self, number: int, entry: Map, is_early: bool) -> Step:
        """`is_early`: it comes before the checkout."""
        spec, problems = given(entry), self.problems
        step = Step(
            number=number,
            name=spec.get("name", ""),
            id=spec.get("id", ""),
            when=conditions(spec.get("when"), self.cells, "this `when`", problems) if self.cells else (),
            always=typed(spec.get("always", False)),
        )
        if "uses" in spec:
            _refuse(spec, _RUN_ONLY, "a `uses` step", "make it a step of its own, with `run`", problems)
            action = {key: value for key, value in spec.items() if key not in ("when", "always")}
            return replace(step, name=step.name or spec["uses"], action=action)
        _refuse(spec, ("with",), "a `run` step", "pass values in `env`", problems)
        run = spec.get("run", text("", entry.at))
        tests = self._tests(spec) if "tests" in spec else None
        if not run.strip() and "tests" not in spec:
            problems.add(entry.at, "the step has nothing to do", "give it `run`, `tests` or `uses`")
        if is_early:
            return _before_checkout(step, spec, problems)
        check_no_expression([run, *listed(spec.get("shell"))], problems)
        check_cell_values(listed(spec.get("working-directory")), self.cells, problems)
        if "benchmark" in spec:
            _refuse(spec, ("sanitize",), "a benchmark", "make it a step of its own", problems)
        title = run.strip() if not tests or tests.kind == "list" else f"{tests.kind} {tests.arguments}".strip()
        minutes = spec.get("timeout-minutes")
        is_computed = "${{" in str(minutes)
        return replace(
            step,
            name=step.name or first_line(title),
            run=run,
            condition=spec.get("if", ""),
            may_fail=self._may_fail(spec["continue-on-error"]) if "continue-on-error" in spec else False,
            shell=self._shell(spec["shell"]) if "shell" in spec else "",
            env=build_env(spec.get("env"), problems),
            working_directory=spec.get("working-directory", ""),
            timeout_minutes=None if is_computed else typed(minutes),
            computed_minutes=str(minutes) if is_computed else "",
            silence_minutes=typed(spec.get("silence-minutes", self.silence)),
            results=self._results(spec["results"], tests) if "results" in spec else None,
            active=self._active(spec["active"]) if "active" in spec else None,
            sanitize=self._sanitizers(listed(spec.get("sanitize")), spec.get("sanitizer-options", {})),
            benchmark=self._benchmark(spec["benchmark"]) if "benchmark" in spec else None,
            tests=tests,
        )

    def _may_fail(self, written: Text) -> bool:
        if not isinstance(typed(written), bool):
            self.problems.add(written.at, f"a `run` step cannot take '{written}' here", "write true or false")
        return typed(written) is True

    def _shell(self, written: Text) -> str:
        if written not in SHELLS and "{0}" not in written:
            remedy = "write bash, sh, python, or a command with {0} for the file, as in `bash -el {0}`"
            self.problems.add(written.at, f"unknown shell '{written}'", remedy)
        words(written, self.problems)
        return SHELLS.get(written, written)

    def _tests(self, step: Spec) -> TestSource | None:
        entry, problems = step["tests"], self.problems
        spec = given(entry)
        kinds = [kind for kind in ("pytest", "ctest", "list") if kind in entry]  # one with no arguments counts
        if len(kinds) != 1 or (kinds == ["list"] and "list" not in spec):
            problems.add(entry.at, "`tests` needs one source", "give one of `pytest`, `ctest` and `list`")
            return None
        _refuse(step, ("active", "sanitize", "benchmark"), "a step with `tests`", "make it a step of its own", problems)
        if kinds != ["list"]:
            _refuse(step, ("run",), f"a step that {kinds[0]} drives", "put the commands in an earlier step", problems)
        elif "run" not in step:
            problems.add(entry.at, "`list` needs the command for one test", """add run: '"$CI_TEST"'""")
        check_cell_values([*listed(spec.get(kinds[0])), *listed(spec.get("alone"))], self.cells, problems)
        return TestSource(
            kind="list" if "list" in entry else "pytest" if "pytest" in entry else "ctest",
            arguments=spec.get(kinds[0], ""),
            parallel=whole(spec.get("parallel")),
            alone=tuple(listed(spec.get("alone"))),
            timeout_minutes=typed(spec.get("timeout-minutes")),
            retries=whole(spec.get("retries")) or 0,
            affected=typed(spec.get("affected", False)),
        )

    def _results(self, entry: Map, tests: TestSource | None) -> Results:
        spec, problems = given(entry), self.problems
        patterns = {key: self._regex(spec[key]) for key in ("passed", "failed", "skipped") if key in spec}
        if patterns and not patterns.keys() >= {"passed", "failed"}:
            # Without `passed` a run of no tests would pass; without `failed`, one with failures.
            problems.add(entry.at, "patterns need both `passed` and `failed`", "add the other")
        check_cell_values(listed(spec.get("junit")), self.cells, problems)
        results = Results(
            passed=patterns.get("passed", ""),
            failed=patterns.get("failed", ""),
            skipped=patterns.get("skipped", ""),
            name=self._regex(spec["name"], groups=1) if "name" in spec else "",
            junit=tuple(listed(spec.get("junit"))),
            tap=bool(typed(spec.get("tap"))),
            failure_status=whole(spec.get("failure-status")),
            max_skipped=self._limit(spec["max-skipped"]) if "max-skipped" in spec else "",
        )
        if tests and tests.kind != "list":
            others = tuple(key for key in spec if key != "max-skipped")
            _refuse(spec, others, f"a step that {tests.kind} drives", f"{tests.kind} gives the verdicts", problems)
        elif tests:
            _refuse(spec, ("junit",), "a step with `list`", "each test is judged by its status and output", problems)
        elif not (patterns or results.junit or results.tap):
            problems.add(entry.at, "`results` names no source", "give `passed` and `failed`, `junit` or `tap: true`")
        return results

    def _limit(self, written: Text) -> str:
        found = re.fullmatch(r"(\d{1,9})(?:\.0*)?|(\d{1,3}(?:\.\d+)?) ?%", written)
        if not found:
            self.problems.add(
                written.at, f"'max-skipped' cannot be '{written}'", "write a number, or a share as in 20%"
            )
            return ""
        return found[1] or f"{found[2]}%"

    def _active(self, entry: Map) -> Probe | None:
        spec = given(entry)
        names = listed(spec.get("names"))
        if not names or "pattern" not in spec:
            remedy = r"add, say, pattern: '^(\S+): active'"
            self.problems.add(entry.at, "`active` needs `names` and a `pattern`", remedy)
            return None
        check_cell_values(names, self.cells, self.problems)
        after = self._regex(spec["after"]) if "after" in spec else ""
        return Probe(tuple(names), self._regex(spec["pattern"], groups=1), after)

    def _regex(self, pattern: Text, groups: int = 0) -> str:
        try:
            compiled = re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            self.problems.add(
                pattern.at, f"invalid regular expression: {error}", "escape signs such as ( and [ with \\"
            )
            return pattern
        if compiled.groups < groups:
            self.problems.add(pattern.at, "the pattern has no group for the name", r"add one, as in '^(\S+): active'")
        elif compiled.search("") and compiled.search("\0"):
            self.problems.add(
                pattern.at, "the pattern matches every line", "make it match only the lines that are meant"
            )
        return pattern

    def _sanitizers(self, tools: list[str], options: Spec) -> dict[str, tuple[str, ...]]:
        chosen = {}
        for tool in (tool for tool in SANITIZERS if tool in tools or "all" in tools):
            chosen[tool] = words(options.get(tool), self.problems)
            # compute-sanitizer would take the value for the program to run.
            if found := re.search(r"(--kill|--track-unused-memory)[ =](yes|no)\b", " ".join(chosen[tool])):
                self.problems.add(options[tool].at, f"{found[1]} takes no value", f"write just {found[1]}")
        return chosen

    def _benchmark(self, entry: Map) -> Benchmark:
        spec = given(entry)
        if len(spec.keys() & {"revision", "folder", "cell"}) != 1:
            self.problems.add(
                entry.at, "a benchmark needs one reference", "give one of `revision`, `folder` and `cell`"
            )
        if "cell" in spec and self.cells:
            conditions(spec["cell"], self.cells, "this reference", self.problems)
        return Benchmark(
            revision=spec.get("revision", ""),
            folder=spec.get("folder", ""),
            cell=spec.get("cell"),
            runs=whole(spec.get("runs")) or Benchmark().runs,
            options=words(spec.get("options"), self.problems),
        )


def build_env(spec: Spec | None, problems: Problems) -> dict[str, str]:
    for name in spec or {}:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            problems.add(name.at, f"'{name}' cannot name a variable", "use letters, digits and _, from a letter")
    return dict(spec or {})


def check_no_expression(commands: Iterable[Text], problems: Problems) -> None:
    for command in commands:
        if "${{" in command:
            remedy = "use $MATRIX_NAME, or put the expression in `env` and use that variable"
            problems.add(command.at, "a script cannot hold a ${{ }} expression", remedy)


def check_cell_values(values: Iterable[str], cells: Sequence[Cell], problems: Problems) -> None:
    """These may hold `${{ matrix.NAME }}`, which the runtime fills in, but no other expression."""
    for value in (value for value in values if isinstance(value, Text) and "${{" in value):
        if "${{" in MATRIX_VALUE.sub("", value):
            problems.add(value.at, "only ${{ matrix.NAME }} can stand here", "make the value an axis of the matrix")
        axes = {axis for cell in cells for axis in flatten(cell)}
        for axis in MATRIX_VALUE.findall(value) if cells else ():
            if axis not in axes:
                problems.add(value.at, f"the matrix has no axis '{axis}'", suggest(axis, axes))


def _refuse(spec: Spec, keys: tuple[str, ...], kind: str, remedy: str, problems: Problems) -> None:
    for key in spec:
        if key in keys:
            problems.add(key.at, f"{kind} cannot have '{key}'", remedy)
