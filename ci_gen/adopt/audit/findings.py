"""Hold the specs against the project's files, and list what is wrong."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname

from ci_gen.adopt.audit import includes, labels
from ci_gen.generate.manifest import compile_manifest
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core.console import count, some
from ci_gen.runtime.select.change import Change
from ci_gen.runtime.select.match import Paths
from ci_gen.runtime.select.plan import Request
from ci_gen.runtime.select.planner import make_plan
from ci_gen.spec.coverage import dead_patterns
from ci_gen.spec.diagnostics import Place, Problem
from ci_gen.spec.document import place_of, typed
from ci_gen.spec.model import Project
from ci_gen.spec.patterns import compile_pattern, escape


@dataclass(frozen=True)
class Finding:
    kind: str
    problem: Problem
    files: tuple[str, ...] = ()  # those that are unclaimed, or that hold the includes
    link: tuple[str, str] | None = None  # a component, and the one that it should depend on


def audit(root: Path, project: Project, files: Paths, skip: Collection[str]) -> list[Finding]:
    # Some projects test a pull request by a push of its copy to a branch.
    event = "push" if typed(project.triggers.get("pull_request")) is False else "pull_request"
    plan = make_plan(compile_manifest(project), Request(Change(files.all), event))
    ignored = set(plan.ignored)
    findings = [
        *_unclaimed(project, plan.unclaimed, set(files.all).difference(ignored, plan.unclaimed)),
        *(Finding("dead-pattern", problem) for problem in dead_patterns(project, files)),
        *_idle_patterns(project, files, ignored),
        *_unused(project),
        *(Finding("label", problem) for problem in labels.slips(project)),
    ]
    for link, uses in {} if "include" in skip else includes.undeclared(root, project, files, ignored).items():
        findings.append(_include(project, link, uses))
    return [finding for finding in findings if finding.kind not in skip]


def _unclaimed(project: Project, unclaimed: list[str], claimed: set[str]) -> Iterator[Finding]:
    """One finding for each topmost folder with nothing claimed in it, and one for the loose files of any other."""
    mixed = {""}
    for folder in {dirname(path.rstrip("/")) for path in claimed}:
        while folder not in mixed:
            mixed.add(folder)
            folder = dirname(folder)
    groups = defaultdict(list)
    for path in unclaimed:
        top = path.rstrip("/")
        while dirname(top) not in mixed:
            top = dirname(top)
        groups[dirname(top) if top == path else top].append(path)
    effect = "runs everything" if project.unclaimed == "everything" else "is not tested"
    for folder, paths in sorted(groups.items()):
        if folder in mixed:
            what = some([path.rpartition("/")[2] for path in paths], 5)
            place, pattern = (f"{folder or '.'}/", "them") if paths[1:] else (paths[0], f"'{escape(paths[0])}'")
        else:
            place, what, pattern = f"{folder}/", f"this folder ({count(len(paths), 'file')})", f"'{escape(folder)}/**'"
        message = f"no component claims {what}, so a change there {effect}"
        remedy = f"add {pattern} to a component's `paths`, or to `ignore`"
        if folder == WORKFLOWS:
            remedy = "remove the workflows that specs have replaced, and add those that stay to `ignore`"
        yield Finding("unclaimed", Problem(Place(place), message, remedy), tuple(paths))


def _idle_patterns(project: Project, files: Paths, ignored: set[str]) -> Iterator[Finding]:
    """Patterns whose files are all ignored, and exclusions that match no file."""
    problems = set()
    for pattern in (pattern for component in project.components.values() for pattern in component.patterns):
        claims = not pattern.startswith("!")
        hits = files.claimed([compile_pattern(str(pattern).removeprefix("!"))])
        if not hits and not claims:
            problem = Problem(place_of(pattern), f"'{pattern}' matches no file", "correct it, or remove it")
            problems.add(("dead-pattern", problem))
        elif hits and claims and ignored.issuperset(hits):
            message = f"all that '{pattern}' matches is ignored, so it selects nothing"
            problems.add(
                ("ignored-pattern", Problem(place_of(pattern), message, "narrow `ignore`, or remove this pattern"))
            )
    yield from (Finding(*found) for found in sorted(problems))


def _unused(project: Project) -> Iterator[Finding]:
    used = {host.name for host in project.hosts_in_use}
    for name in (name for name in project.hosts if name not in used):
        problem = Problem(
            place_of(name), f"no suite runs on the host '{name}'", "give a suite this `host`, or remove it"
        )
        yield Finding("unused-host", problem)
    for name in project.unused_templates:
        problem = Problem(
            place_of(name), f"no component extends the template '{name}'", "name it in `extends`, or remove it"
        )
        yield Finding("unused-template", problem)


def _include(project: Project, link: tuple[str, str], uses: list[includes.Use]) -> Finding:
    (user, owner), first = link, uses[0]
    more = f" (and {count(len(uses) - 1, 'more include')})" if uses[1:] else ""
    message = f"'{user}' includes {first.header}{more}, but a change to '{owner}' does not select it"
    if user in includes.dependencies(project, owner):
        remedy = f"add the header to the `paths` of '{user}', as `depends-on` would form a cycle"
    elif len(project.components[user].specs) == 1 and Path(project.components[user].specs[0]).stem != user:
        remedy = f"write `depends-on: [{owner}]` in a new component_specs/{user}.yml"
    else:
        remedy = f"add '{owner}' to `depends-on` in {project.components[user].specs[-1]}"
    files = tuple(dict.fromkeys(use.at.file for use in uses))
    return Finding("include", Problem(first.at, message, remedy), files, link)
