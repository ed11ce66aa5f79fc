"""Compile the model to the manifest: all that selecting and running need, as JSON."""

import json
import re
from dataclasses import fields
from graphlib import TopologicalSorter
from typing import Any

from ci_gen.generate.layout import Layout, lay_out
from ci_gen.generate.names import heading, script_path, workflow_path
from ci_gen.generate.unit import Unit
from ci_gen.runtime import __version__
from ci_gen.runtime.core.manifest import MANIFEST, SPECS, VERSION, digest_of, seals
from ci_gen.spec.document import typed
from ci_gen.spec.model import Component, Data, Host, Project, Step, Suite, slug
from ci_gen.spec.patterns import compile_pattern

LINE = 120


def compile_manifest(project: Project, layout: Layout | None = None, generated: dict[str, str] | None = None) -> Data:
    """`generated` holds the digests of the other generated files."""
    layout = layout or lay_out(project)
    covering = {suite.id: suite.covers for suite in project.suites if suite.covers}
    manifest = {
        "generated": heading(MANIFEST, [f"{SPECS}/"]),
        "version": VERSION,
        "project": {
            "tool": __version__,
            "default_branch": project.default_branch,
            "ignore": _compiled(project.ignore),
            "unclaimed": project.unclaimed,
            "label_prefix": project.label_prefix,
            "folders": project.folders,
            "hosts": {name: _host(host) for name, host in project.hosts.items()},
            "covering": [name for name in TopologicalSorter(covering).static_order() if name in covering][::-1],
        },
        "components": {name: _component(project, component, layout) for name, component in project.components.items()},
    }
    plain: Data = json.loads(json.dumps(manifest))
    return plain | {"seals": seals(plain), "files": dict(sorted((project.specs | (generated or {})).items()))}


def dumps(value: Any, indent: str = "") -> str:
    """JSON for reading in a diff: whatever fits is on one line."""
    line = json.dumps(value)
    if len(indent) + len(line) <= LINE or not isinstance(value, dict | list):
        return line
    inner = indent + " "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + dumps(item, inner) for item in value) + f"\n{indent}]"
    return "{\n" + ",\n".join(f"{inner}{json.dumps(k)}: {dumps(v, inner)}" for k, v in value.items()) + f"\n{indent}}}"


def _compiled(patterns: tuple[str, ...]) -> list[Data]:
    return [compile_pattern(str(pattern)) for pattern in patterns]


def _host(host: Host) -> Data:
    return {"requires": host.requires, "gpu_vendor": host.gpu_vendor, "scheduler": host.scheduler, **host.placement}


def _component(project: Project, component: Component, layout: Layout) -> Data:
    suites: dict[str, Data] = {}
    for suite in component.suites:
        entry = _suite(suite)
        # All that decides what the suite's jobs do and which files they answer for; nothing that other suites decide.
        definition = [
            entry,
            _host(suite.host),
            vars(suite.environment),
            # What is passed through keeps YAML's types, so "3.10" and 3.10 differ.
            typed([suite.environment.github, suite.checkout, [step.action for step in suite.steps]]),
            typed(suite.matrix.cells) if suite.native else None,
            [vars(step) for step in suite.steps],
            [suite.matrix.flags, suite.checkout, component.paths, component.on, component.depends_on, project.actions],
            suite.receives and suites[suite.receives]["digest"],
        ]
        units = [_unit(unit, layout) for unit in layout.entry[suite.id]]
        suites[suite.id] = entry | {"digest": digest_of(definition), "units": units}
    linked = {name.partition("/")[0] for suite in component.suites for name in (*suite.needs, *suite.covers)}
    inputs = [
        *component.specs,
        *(spec for name in sorted(linked) if name in project.components for spec in project.components[name].specs),
    ]
    return {
        "specs": component.specs,
        # A merge can bring a changed template together with a component that was compiled from the old one.
        "inputs": {spec: project.specs[spec] for spec in [*project.shared_specs, *inputs]},
        "named": [suite.id for suite in component.named],
        "workflow": workflow_path(component.name),
        "paths": _compiled(component.paths),
        "on": {
            event: rules if event == "schedule" else {key: _compiled(patterns) for key, patterns in rules.items()}
            for event, rules in component.on.items()
        },
        "depends_on": component.depends_on,
        "suites": list(suites.values()),
    }


def _suite(suite: Suite) -> Data:
    environment = suite.environment
    return {
        "id": suite.id,
        "slug": suite.slug,
        "name": suite.name,
        "component": suite.component,
        "host": suite.host.name,
        "labels": suite.host.labels,
        "cells": suite.matrix.cells,
        "events": suite.events,
        "advisory": suite.advisory,
        "tiers": suite.tiers,
        "rotations": suite.rotations,
        "needs": suite.needs,
        "covers": suite.covers,
        "hands_over": suite.hands_over,
        "receives": suite.receives,
        "script": script_path(suite) if suite.scripted else None,
        "steps": [_step(step) for step in suite.steps],
        "timeout_minutes": suite.timeout_minutes,
        "resources": suite.resources,
        "scheduler_options": environment.scheduler_options,
        "modules": environment.modules,
        "known_failures": environment.known_failures,
        "secrets": _secret_variables(suite),
        "ccache": environment.ccache or False,
        "artifacts": suite.artifacts,
    }


def _secret_variables(suite: Suite) -> list[str]:
    envs = [suite.environment.github.get("env", {}), suite.environment.env, *(step.env for step in suite.steps)]
    secret = re.compile(r"\$\{\{.*\b(secrets\b|github\.token)", re.DOTALL)
    return sorted({name for env in envs for name, value in env.items() if secret.search(str(value))})


def _step(step: Step) -> Data:
    """The commands themselves are in the script."""
    entry = {
        f.name: value
        for f in fields(step)
        if f.name not in ("run", "env", "action") and (value := getattr(step, f.name))
    }
    if step.action:
        entry["uses"] = step.action["uses"]
    return entry


def _unit(unit: Unit, layout: Layout) -> Data:
    return {
        "name": unit.name,
        "caller": slug(unit.suite.component) if layout.calls else None,
        "end": unit.cells.stop,
        "legs": unit.legs,
        "conditional": unit.conditional,
        "reports": layout.calls and unit.reports,
    }
