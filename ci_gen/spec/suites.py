"""Build hosts and suites from specs whose templates are applied."""

import re
from dataclasses import replace
from typing import Any

from ci_gen.runtime.core.cells import meets
from ci_gen.runtime.core.console import suggest
from ci_gen.runtime.job.gpus import DEVICE_VARIABLES
from ci_gen.spec import matrix, tiers
from ci_gen.spec.diagnostics import Place, Problems
from ci_gen.spec.document import Text, given, listed, typed
from ci_gen.spec.model import Data, Environment, Host, Matrix, Step, Suite
from ci_gen.spec.steps import build_env, build_step, check_no_expression
from ci_gen.spec.templates import Spec

DEFAULT_MINUTES = 60
NO_HOST = Host(name="github")  # for a job passed through with its own `runs-on` or `uses`
_JOB_KEYS = """cache-mode concurrency container continue-on-error defaults env environment if name outputs permissions
    runs-on secrets services snapshot steps strategy timeout-minutes uses with""".split()  # noqa: SIM905


def build_host(name: Text, spec: Spec, problems: Problems) -> Host:
    environment = _environment(spec, problems)
    labels = tuple(listed(spec.get("labels")))
    if not labels and "runs-on" not in environment.github:
        problems.add(name.at, f"the host '{name}' has no labels", "add its runners' labels: [self-hosted, ...]")
    requires = given(spec.get("requires"))
    return Host(
        name=name,
        labels=labels,
        environment=environment,
        requires={key: typed(value) if key == "gpus" else listed(value) for key, value in requires.items()},
        gpu_vendor=spec.get("gpu-vendor"),
        scheduler=spec.get("scheduler"),
        placement={key: given(spec[key]) for key in ("slurm", "htcondor") if key in spec},
    )


class SuiteBuilder:
    def __init__(self, hosts: dict[str, Host], problems: Problems) -> None:
        self.hosts, self.problems = hosts, problems
        self._rotations: dict[str, tiers.Rotations] = {}  # many suites share a template's matrix

    def build(self, component: str, name: str | None, spec: Spec, at: Place) -> list[Suite]:
        """The suite, or its two halves if it is split. `needs` and `covers` are still as written."""
        problems = self.problems
        expanded = matrix.expand(spec.get("matrix", {}), problems)
        cells = expanded.cells if expanded and "broken" not in spec else ()  # none: nothing is checked against them
        silence = typed(spec.get("silence-minutes"))
        steps = tuple(build_step(step, cells, silence, problems) for step in listed(spec.get("steps")))
        own = _environment(spec, problems)
        host = self._host(spec.get("host"))
        if "host" not in spec and "broken" not in spec and not own.github.keys() & {"runs-on", "uses"}:
            problems.add(at, f"'{name or component}' has no host", f"add `host:`; {suggest('', self.hosts)}")
        table = _tier_table(given(spec.get("tiers")))
        expanded = expanded or Matrix(({},), {}, {})
        events = tuple(listed(spec["events"])) if "events" in spec else None
        suite = Suite(
            id=f"{component}/{name}" if name else component,
            name=name or component,
            component=component,
            at=at,
            host=host,
            environment=_combine(host.environment, own),
            matrix=expanded,
            steps=steps,
            timeout_minutes=typed(spec.get("timeout-minutes", DEFAULT_MINUTES)),
            resources=_resources(spec),
            artifacts=_inside(spec.get("artifacts"), problems),
            checkout=given(spec.get("checkout")),
            events=() if typed(spec.get("manual")) else events,
            advisory=typed(spec.get("advisory", False)),
            tiers=table,
            rotations=self._tiers(table, given(spec.get("subsets")), expanded, steps) if cells else {},
            needs=tuple(listed(spec.get("needs"))),
            covers=tuple(listed(spec.get("covers"))),
        )
        _check_github(suite, problems)
        suites = self._split(suite, own, given(spec["split"])) if given(spec.get("split")) else [suite]
        for half in suites:
            _check_env(half, problems)
            idle = [cell for cell in cells if not any(not s.when or meets(cell, s.when) for s in half.steps)]
            if half.steps and idle and all(any(meets(cell, s.when) for cell in cells) for s in half.steps):
                where = " ".join(f"{axis}={value}" for axis, value in idle[0].items())
                problems.add(at, f"no step of '{half.id}' runs in the cell {where}", "exclude it, or widen a `when`")
        return suites

    def _host(self, name: Text | None) -> Host:
        if name is not None and name not in self.hosts:
            self.problems.add(name.at, f"unknown host '{name}'", suggest(name, self.hosts))
        return self.hosts.get(name or "", NO_HOST)

    def _tiers(self, table: Data, subsets: Spec, grid: Matrix, steps: tuple[Step, ...]) -> dict[str, tiers.Rotations]:
        builtin = ["full", *tiers.STRENGTHS]
        known: dict[str, tiers.Rotations] = {}
        for name, spec in subsets.items():
            wanted = matrix.conditions(spec, grid.cells, f"the subset '{name}'", self.problems)
            if name in builtin or not wanted:
                self.problems.add(name.at, f"the subset '{name}' is empty or hides a tier", "rename it or list cells")
            known[name] = (tuple(number for number, cell in enumerate(grid.cells) if meets(cell, wanted)),)
        used = [tier for choices in table.values() for tier in choices.values()]
        for tier in used:
            if tier in tiers.STRENGTHS:
                whens = [step.when for step in steps if step.when]
                if (key := repr((tier, grid.cells, whens))) not in self._rotations:
                    self._rotations[key] = tiers.rotations(grid.cells, tiers.STRENGTHS[tier], whens)
                known[tier] = self._rotations[key]
            elif tier != "full" and tier not in known:
                self.problems.add(tier.at, f"unknown tier '{tier}'", suggest(tier, [*builtin, *subsets]))
        return {tier: known[tier] for tier in used if tier in known}

    def _split(self, suite: Suite, own: Environment, spec: Spec) -> list[Suite]:
        at, names = next(iter(spec)).at, [step.name for step in suite.steps]
        last: Any = spec.get("after", next((step.name for step in suite.steps if step.run), None))
        files = _inside(spec.get("files"), self.problems)
        if "host" not in spec or (names and not files) or suite.native:
            self.problems.add(at, "`split` needs a `host`, `files` and `run` steps", "write {host: cpu, files: build}")
        if any(step.benchmark and "folder" not in step.benchmark for step in suite.steps):
            self.problems.add(at, "a benchmark builds its reference beside itself", "remove `split`")
        if names and last not in names:
            self.problems.add(last.at, f"no step is named '{last}'", suggest(last, names))
        elif names and names.index(last) == len(names) - 1:
            self.problems.add(at, "no step is left for after the build", "name an earlier step in `after`")
        cut = names.index(last) + 1 if last in names else 0
        host = self._host(spec.get("host"))
        build = replace(
            suite,
            id=f"{suite.id}-build",
            name=f"{suite.name}-build",
            host=host,
            environment=_combine(host.environment, own),
            steps=suite.steps[:cut],
            resources=suite.resources | {"gpus": 0, "nodes": None},
            events=(),
            tiers={},
            rotations={},
            covers=(),
            hands_over={"files": list(files), "relocatable": typed(spec.get("relocatable", False))},
        )
        return [build, replace(suite, steps=suite.steps[cut:], receives=build.id)]


def _environment(spec: Spec, problems: Problems) -> Environment:
    check_no_expression([*listed(spec.get("setup")), *listed(spec.get("modules"))], problems)
    github = given(spec.get("github"))
    for key in github:
        if key == "needs":
            problems.add(key.at, "`needs` cannot be passed through", "write it beside `host`, so that it is selected")
        elif key not in _JOB_KEYS:
            problems.add(key.at, f"'{key}' is not a key of a GitHub job", suggest(key, _JOB_KEYS))
        elif key in ("env", "outputs", "strategy") and not isinstance(github[key], dict):
            problems.add(key.at, f"'{key}' has the wrong type", "write keys and values")
        elif key in ("if", "name", "uses") and not isinstance(github[key], str):
            problems.add(key.at, f"'{key}' has the wrong type", "write text; a leading [ or { needs quotes")
    return Environment(
        modules=tuple(module for entry in listed(spec.get("modules")) for module in entry.split()),
        setup=tuple(listed(spec.get("setup"))),
        env=build_env(spec.get("env"), problems),
        known_failures=tuple(listed(spec.get("known-failures"))),
        ccache=typed(spec.get("ccache")),
        scheduler_options=tuple(listed(spec.get("scheduler-options"))),
        github=github,
    )


def _combine(host: Environment, suite: Environment) -> Environment:
    return Environment(
        modules=host.modules + suite.modules,
        setup=host.setup + suite.setup,
        env=host.env | suite.env,
        known_failures=host.known_failures + suite.known_failures,
        ccache=(host.ccache or True) if suite.ccache is True else host.ccache if suite.ccache is None else suite.ccache,
        scheduler_options=host.scheduler_options + suite.scheduler_options,
        github=host.github | suite.github,
    )


def _check_env(suite: Suite, problems: Problems) -> None:
    name: Any
    for name in (name for env in (suite.environment.env, *(step.env for step in suite.steps)) for name in env):
        if name in DEVICE_VARIABLES and suite.resources["gpus"]:
            remedy = "remove it; to narrow the pool, set it in the runner's own environment"
            problems.add(name.at, f"{name} would override the GPUs that '{suite.id}' leases", remedy)
        elif name == "CCACHE_DIR" and suite.environment.ccache:
            problems.add(name.at, "pull requests and branches would share this cache", "write `ccache: FOLDER` instead")


def _check_github(suite: Suite, problems: Problems) -> None:
    github = suite.environment.github
    environment = suite.environment
    if suite.native and (suite.steps or environment.modules or environment.setup or suite.resources["gpus"]):
        message = f"'{suite.id}' is a whole GitHub job, so it cannot have `steps`, `modules`, `setup` or `gpus`"
        problems.add(suite.at, message, "remove them, or remove `steps` and `uses` from `github`")
    strategy = github.get("strategy")
    if isinstance(strategy, dict) and "matrix" in strategy and (not suite.native or suite.matrix.cells != ({},)):
        problems.add(strategy["matrix"].at, "this would replace the suite's cells", "write `matrix` beside `host`")


def _tier_table(spec: Spec) -> dict[str, dict[str, str]]:
    table = {}
    for key, value in spec.items():
        if key == "labels":
            table[key] = given(value)
        elif isinstance(value, dict):
            choices = given(value)
            table[key] = {"dependency": choices.get("changed", "full")} | {"changed": "full"} | choices
        else:
            table[key] = {"changed": value, "dependency": value}
    return table


def _resources(spec: Spec) -> Data:
    memory = re.match(r"(\d+) ?([MGT])", spec.get("memory", ""))
    return {
        "gpus": int(typed(spec.get("gpus", 0))),
        "cpus": typed(spec.get("cpus")),
        "memory_mb": int(memory[1]) * 1024 ** "MGT".index(memory[2]) if memory else None,
        "nodes": typed(spec.get("nodes")),
    }


def _inside(spec: Any, problems: Problems) -> tuple[str, ...]:
    for glob in listed(spec):
        if glob.startswith("/") or ".." in glob.split("/") or not glob.strip("./"):
            problems.add(glob.at, f"'{glob}' is not inside the project", "write a path from the project root")
    return tuple(listed(spec))
