"""Build suites from specs whose templates are applied."""

from ci_gen.runtime.core.cells import SHARD, Cell, arguments, meets
from ci_gen.runtime.core.console import suggest
from ci_gen.runtime.job.definition import Handover
from ci_gen.runtime.job.gpus import DEVICE_VARIABLES
from ci_gen.runtime.select.manifest import Tier
from ci_gen.spec import matrix, tiers
from ci_gen.spec.diagnostics import Place, Problems
from ci_gen.spec.document import Text, given, listed, place_of, typed, whole
from ci_gen.spec.hosts import build_environment
from ci_gen.spec.model import Host, Matrix, Rotations, Stage, Step, Suite
from ci_gen.spec.override import Override
from ci_gen.spec.stages import StageBuilder
from ci_gen.spec.steps import build_steps, check_cell_values, has_own_workspace
from ci_gen.spec.templates import Spec


class SuiteBuilder:
    def __init__(self, hosts: dict[str, Host], problems: Problems, override: Override) -> None:
        self.hosts, self.problems, self._override = hosts, problems, override
        self._stages = StageBuilder(hosts, problems)
        self._rotations: dict[str, Rotations] = {}  # many suites share a template's matrix

    def build(self, component: str, name: str | None, spec: Spec, at: Place) -> Suite:
        """Its `needs` and `covers` are still as written."""
        problems, suite_id = self.problems, f"{component}/{name}" if name else component
        spec = self._override.suite(suite_id, spec)
        expanded = matrix.expand(spec.get("matrix", {}), problems)
        if not expanded:
            spec = spec | {"broken": True}
        grid = expanded or Matrix(({},), {}, {})
        cells = () if "broken" in spec else grid.cells  # none: nothing is checked against them
        steps = build_steps(spec, cells, problems)
        own = build_environment(spec, problems)
        if "host" not in spec and "broken" not in spec and not own.github.keys() & {"runs-on", "uses"}:
            problems.add(at, f"'{name or component}' has no host", f"add `host:`; {suggest('', self.hosts)}")
        stages = self._stages.by_cell(spec, own, grid.cells, steps)
        split, handover = given(spec.get("split")), None
        if split:
            stages = self._stages.split(stages, own, split)
            handover = Handover(_inside(split.get("files"), problems), typed(split.get("relocatable", False)))
        written_tiers = given(spec.get("tiers"))
        label_tiers = given(written_tiers.pop("labels", None))
        by_event = {event: _tier(value) for event, value in written_tiers.items()}
        used = [*(tier for pair in by_event.values() for tier in pair), *label_tiers.values()]
        events = tuple(listed(spec["events"])) if "events" in spec else None
        suite = Suite(
            id=suite_id,
            name=name or component,
            component=component,
            at=at,
            environment=own,
            matrix=grid,
            steps=steps,
            stages=tuple(stages),
            handover=handover,
            shards=whole(spec.get("shards")) or 1,
            artifacts=_inside(spec.get("artifacts"), problems),
            checkout=given(spec.get("checkout")),
            own_workspace=has_own_workspace(spec),
            events=() if typed(spec.get("manual")) else events,
            advisory=typed(spec.get("advisory", False)),
            tiers=by_event,
            label_tiers=label_tiers,
            rotations=self._tiers(used, given(spec.get("subsets")), grid, steps) if cells else {},
            needs=tuple(listed(spec.get("needs"))),
            covers=tuple(listed(spec.get("covers"))),
        )
        if suite.shards > 1:
            _check_shards(suite, spec["shards"].at, problems)
        for stage in stages:
            _check_github(suite, stage, problems)
            _check_environment(suite, stage, cells, problems)
            _check_each_cell_has_a_step(suite, stage, cells, problems)
        return suite

    def _tiers(self, used: list[str], subsets: Spec, grid: Matrix, steps: tuple[Step, ...]) -> dict[str, Rotations]:
        builtin = ["full", *tiers.STRENGTHS]
        known: dict[str, Rotations] = {}
        for name, spec in subsets.items():
            wanted = matrix.conditions(spec, grid.cells, f"the subset '{name}'", self.problems)
            if name in builtin or not wanted:
                self.problems.add(name.at, f"the subset '{name}' is empty or hides a tier", "rename it or list cells")
            known[name] = (tuple(number for number, cell in enumerate(grid.cells) if meets(cell, wanted)),)
        for tier in used:
            if tier in tiers.STRENGTHS:
                whens = [step.when for step in steps if step.when]
                if (key := repr((tier, grid.cells, whens))) not in self._rotations:
                    self._rotations[key] = tiers.rotations(grid.cells, tiers.STRENGTHS[tier], whens)
                known[tier] = self._rotations[key]
            elif tier != "full" and tier not in known:
                self.problems.add(place_of(tier), f"unknown tier '{tier}'", suggest(tier, [*builtin, *subsets]))
        return {tier: known[tier] for tier in used if tier in known}


def _tier(written: Text | Spec) -> Tier:
    if not isinstance(written, dict):
        return Tier(written, written)
    choices = given(written)
    changed = choices.get("changed", "full")
    return Tier(changed, choices.get("dependency", changed))


def _check_shards(suite: Suite, at: Place, problems: Problems) -> None:
    if suite.native or (suite.steps and not any(step.tests for step in suite.stages[-1].steps)):
        problems.add(at, "every shard would run the same", "give a step `tests`, which the shards then divide")
    if any(SHARD in cell for cell in suite.matrix.cells):
        problems.add(at, f"the matrix has an axis named '{SHARD}' too", "remove one of the two, or rename the axis")


def _check_environment(suite: Suite, stage: Stage, cells: tuple[Cell, ...], problems: Problems) -> None:
    environment = stage.environment
    filled_in = [*environment.modules, environment.image or "", *environment.scheduler_options, *suite.artifacts]
    filled_in += [*environment.container_options, *stage.host.requires.devices, *stage.host.requires.commands]
    check_cell_values(filled_in, cells, problems)
    if environment.image and "container" in environment.github:
        problems.add(place_of(environment.image), "the job would be in two containers", "remove `github.container`")
    for name in (name for env in (environment.env, *(step.env for step in stage.steps)) for name in env):
        if name in DEVICE_VARIABLES and stage.resources.gpus:
            remedy = "remove it; to narrow the pool, set it in the runner's own environment"
            problems.add(place_of(name), f"{name} would override the GPUs that '{suite.id}' leases", remedy)
        elif name == "CCACHE_DIR" and environment.ccache:
            remedy = "write `ccache: FOLDER` instead"
            problems.add(place_of(name), "pull requests and branches would share this cache", remedy)


def _check_github(suite: Suite, stage: Stage, problems: Problems) -> None:
    environment = stage.environment
    for_scripts = suite.steps or environment.modules or environment.setup or environment.image or stage.resources.gpus
    if stage.native and for_scripts:
        message = (
            f"'{suite.id}' is a whole GitHub job, so it cannot have `steps`, `modules`, `setup`, `image` or `gpus`"
        )
        problems.add(suite.at, message, "remove them, or remove `steps` and `uses` from `github`")
    strategy = environment.github.get("strategy")
    if isinstance(strategy, dict) and "matrix" in strategy and (suite.job_count > 1 or suite.matrix.cells[0]):
        problems.add(strategy["matrix"].at, "this would replace the suite's cells", "write `matrix` beside `host`")


def _check_each_cell_has_a_step(suite: Suite, stage: Stage, cells: tuple[Cell, ...], problems: Problems) -> None:
    whens = [step.when for step in stage.steps]
    if not cells or not whens or not all(any(meets(cell, when) for cell in cells) for when in whens):
        return  # a step runs everywhere, or a `when` has been reported already
    for cell in (cells[number] for number in stage.cells):
        if not any(meets(cell, when) for when in whens):
            message = f"no step of '{suite.id}' runs in the cell {' '.join(arguments(cell))}"
            problems.add(suite.at, message, "exclude it, or widen a `when`")
            return


def _inside(written: object, problems: Problems) -> tuple[str, ...]:
    for glob in listed(written):
        if glob.startswith("/") or ".." in glob.split("/") or not glob.strip("./"):
            problems.add(glob.at, f"'{glob}' is not inside the project", "write a path from the project root")
    return tuple(listed(written))
