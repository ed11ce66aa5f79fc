"""Divide a suite by where it runs: its cells among the hosts that they choose, and its steps if it is split."""

import re
import shlex
from dataclasses import replace

from ci_gen.runtime.core.cells import BUILD, Cell, fill_in
from ci_gen.runtime.core.console import suggest
from ci_gen.runtime.job.definition import Resources
from ci_gen.spec import schema
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import Map, Text, text, typed, whole
from ci_gen.spec.hosts import NO_HOST, combine
from ci_gen.spec.model import Environment, Host, Stage, Step, slug
from ci_gen.spec.steps import check_cell_values
from ci_gen.spec.templates import Spec
from ci_gen.spec.validate import validate

DEFAULT_MINUTES = 60
_OPTION_VALUE = r"""[= ]+(?:'[^']*'|"[^"]*"|\$\{\{.*?\}\}|[^\s'"])+"""
_DEVICE_OPTION = re.compile(rf"(?<!\S)(?:--(?:gpus|device){_OPTION_VALUE}|--runtime[= ]+nvidia)\s*")


class StageBuilder:
    def __init__(self, hosts: dict[str, Host], problems: Problems) -> None:
        self.hosts, self.problems = hosts, problems

    def by_cell(self, spec: Spec, own: Environment, cells: tuple[Cell, ...], steps: tuple[Step, ...]) -> list[Stage]:
        """One stage for each host and set of resources that the cells choose."""
        written = {key: spec[key] for key in schema.PLACEMENT["properties"] if key in spec}
        varying = {key: value for key, value in written.items() if "${{" in value}
        fixed = {key: value for key, value in written.items() if key not in varying}
        before = len(self.problems)
        check_cell_values(varying.values(), cells, self.problems)
        if len(self.problems) > before or "broken" in spec:
            varying = {}
        groups: dict[tuple[str, ...], list[int]] = {}
        for number, cell in enumerate(cells):
            groups.setdefault(tuple(fill_in(value, cell) for value in varying.values()), []).append(number)
        stages = []
        for values, numbers in groups.items():
            placement = fixed | self._checked(varying, values)
            host = self.host(placement.get("host"))
            stages.append(
                Stage(
                    suffix=f"__{slug('-'.join(values)).removeprefix('_')}" if len(groups) > 1 else "",
                    host=host,
                    environment=combine(host.environment, own),
                    cells=tuple(numbers),
                    steps=steps,
                    timeout_minutes=typed(placement.get("timeout-minutes", DEFAULT_MINUTES)),
                    resources=_resources(placement),
                )
            )
        return stages

    def split(self, stages: list[Stage], own: Environment, spec: Spec) -> list[Stage]:
        """A stage that builds every cell, then these with the remaining steps."""
        steps, at = stages[0].steps, next(iter(spec)).at
        names = [step.name for step in steps]
        last = spec.get("after", next((step.name for step in steps if not step.action), ""))
        if "host" not in spec or (names and "files" not in spec) or stages[0].native:
            self.problems.add(at, "`split` needs a `host`, `files` and `run` steps", "write {host: cpu, files: build}")
        if any(step.benchmark and not step.benchmark.folder for step in steps):
            self.problems.add(at, "a benchmark builds its reference beside itself", "remove `split`")
        cut = names.index(last) + 1 if last in names else 0
        while 0 < cut < len(steps) and names[cut] == last and steps[cut].when:  # the same step for other cells
            cut += 1
        if names and not cut:
            self.problems.add(getattr(last, "at", at), f"no step is named '{last}'", suggest(last, names))
        elif names and all(step.action for step in steps[cut:]):
            self.problems.add(at, "no step is left for after the build", "name an earlier step in `after`")
        host = self.host(spec.get("host"))
        build = Stage(
            suffix=BUILD,
            host=host,
            environment=combine(host.environment, _without_gpus(own)),
            cells=tuple(sorted(number for stage in stages for number in stage.cells)),
            steps=steps[:cut],
            timeout_minutes=max(stage.timeout_minutes for stage in stages),
            resources=stages[0].resources._replace(gpus=0, all_gpus=False, nodes=None),
            builds=True,
        )
        return [build, *(replace(stage, steps=steps[cut:]) for stage in stages)]

    def host(self, name: Text | None) -> Host:
        if name is not None and name not in self.hosts:
            self.problems.add(name.at, f"unknown host '{name}'", suggest(name, self.hosts))
        return self.hosts.get(name or "", NO_HOST)

    def _checked(self, varying: Spec, values: tuple[str, ...]) -> Spec:
        """The values for one cell, held to the rules for values that are written out."""
        filled = Map(
            {key: text(value, varying[key].at, plain=True) for key, value in zip(varying, values, strict=True)}
        )
        if "host" in filled:
            filled["host"].plain = False  # so that a cell with no value for it is an error
        return validate(filled, schema.PLACEMENT, self.problems) if filled else {}


def _resources(placement: Spec) -> Resources:
    memory = re.match(r"(\d+) ?([MGT])", placement.get("memory") or "")
    all_gpus = placement.get("gpus") == "all"
    return Resources(
        gpus=1 if all_gpus else whole(placement.get("gpus")) or 0,
        all_gpus=all_gpus,
        cpus=whole(placement.get("cpus")),
        memory_mb=int(memory[1]) * 1024 ** "MGT".index(memory[2]) if memory else None,
        nodes=whole(placement.get("nodes")),
    )


def _without_gpus(own: Environment) -> Environment:
    """The building host has none of the devices that the suite's container asks for."""
    own = replace(own, container_options=tuple(shlex.split(_DEVICE_OPTION.sub("", shlex.join(own.container_options)))))
    container = own.github.get("container")
    if not isinstance(container, dict) or not isinstance(container.get("options"), str):
        return own
    options = _DEVICE_OPTION.sub("", container["options"]).strip()
    rest = {key: item for key, item in container.items() if key != "options"}
    return replace(own, github=own.github | {"container": rest | ({"options": options} if options else {})})
