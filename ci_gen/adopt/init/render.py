"""Write a layout as commented specs."""

import textwrap

from ci_gen.adopt.init.gpus import Vendor
from ci_gen.adopt.init.layout import Layout
from ci_gen.adopt.init.recipes import Recipe, Step
from ci_gen.generate.emit import dump
from ci_gen.spec.model import Data
from ci_gen.spec.patterns import escape

MAX_SKIPPED = "20%"

_PROJECT = """\
# What all components share. After editing a spec, run `ci-gen` and commit what it writes.
version: 1
{branch}
# Changes to these files run nothing.
{ignore}
# Classes of machine. A component names one with `host`.
hosts:
{hosts}
# Keys that a component takes over with `extends`.
templates:
{templates}"""
_CPU_HOST = """\
linux:
  labels: [ubuntu-latest]
"""
_GPU_HOST = """\
{0.host}:
  labels: [self-hosted, gpu_{0.host}]
  gpu-vendor: {0.host}
  hold: draft  # its jobs wait until the pull request is ready for review
  # modules: [{0.module}]
"""
_SKIPS = "A host whose GPU does not work may skip every test; `max-skipped` makes that a failure."
_COMPONENTS = """\
# Each folder is a component that runs the tests in it. A spec such as {example}.yml adds to this one,
# with a `host` or `depends-on` of its own.
"""


def specs(layout: Layout, folder: str | None, branch: str, ignore: list[str]) -> dict[str, str]:
    """By name. `folder` is where the build files are, if not at the top."""
    hosts = [_GPU_HOST.format(vendor) for vendor in layout.vendors]
    if not layout.needs:
        hosts.insert(0, _CPU_HOST)
    templates = {"tested": _tested(layout, folder)}
    templates |= {vendor.host: _on_gpu(layout, vendor) for vendor in layout.vendors if not layout.needs}
    project = _PROJECT.format(
        branch=dump({"default-branch": branch}),
        ignore=dump({"ignore": ignore}),
        hosts=_indented("".join(hosts)),
        templates=_indented("".join(f"{name}:\n{_indented(text)}" for name, text in templates.items())),
    )
    return {"_project": project, **_components(layout, f"{folder}/{layout.parent}" if folder else layout.parent)}


def _tested(layout: Layout, folder: str | None) -> str:
    recipe = layout.recipe
    text = dump(_placement(layout.needs))
    if recipe.matrix:
        matrix = _gpu_matrix(layout, layout.needs) if layout.needs else _cpu_matrix(recipe)
        text += "# One job for each value. Steps get its flags as BUILD_FLAGS.\n" + dump({"matrix": matrix})
    text += "steps:\n"
    for step in recipe.steps:
        keys = _keys(step, on_gpu=bool(layout.needs))
        comments = [step.comment, _SKIPS if "max-skipped" in keys.get("results", ()) else ""]
        text += "".join(f"  # {comment}\n" for comment in comments if comment)
        place = {"working-directory": folder} if folder else {}
        text += _indented(textwrap.dedent(dump([{"name": step.name, **place, **keys}])))
    return text


def _on_gpu(layout: Layout, vendor: Vendor) -> str:
    """What is laid over `tested` for a job on this GPU."""
    recipe = layout.recipe
    text = dump(_placement(vendor) | ({"matrix": _gpu_matrix(layout, vendor)} if recipe.matrix else {}))
    step = _own_tests(layout) or recipe.steps[-1]
    if "max-skipped" in (results := _keys(step, on_gpu=True).get("results", ())):
        text += f"# {_SKIPS}\n" + dump({"change-steps": {step.name: {"results": results}}})
    return text


def _placement(vendor: Vendor | None) -> Data:
    if vendor:
        return {"host": vendor.host, "gpus": 1, "timeout-minutes": 120}
    return {"host": "linux", "timeout-minutes": 30}


def _cpu_matrix(recipe: Recipe) -> Data:
    return {
        axis: {value: flags + recipe.without_gpu for value, flags in values.items()}
        for axis, values in recipe.matrix.items()
    }


def _gpu_matrix(layout: Layout, vendor: Vendor) -> Data:
    """Just the last value of each axis, as the host is scarce."""
    switch = layout.recipe.switches.get(vendor, "")
    last = {axis: [*values.items()][-1] for axis, values in layout.recipe.matrix.items()}
    return {axis: {value: f"{flags} {switch}".strip()} for axis, (value, flags) in last.items()}


def _keys(step: Step, on_gpu: bool) -> Data:
    run = "\n".join(step.commands) + ("\n" if len(step.commands) > 1 else "")
    results = step.results or {}
    if on_gpu and (step.tests or "skipped" in results):
        results = results | {"max-skipped": MAX_SKIPPED}
    return {key: value for key, value in {"tests": step.tests, "run": run, "results": results}.items() if value}


def _own_tests(layout: Layout) -> Step | None:
    narrowing = layout.recipe.narrowing
    return narrowing.step(f"{layout.parent}/${{{{ component }}}}") if narrowing and layout.components else None


def _components(layout: Layout, parent: str) -> dict[str, str]:
    whole: Data = {"extends": "tested", "paths": ["**"]}
    if layout.optional:
        whole["suites"] = {"cpu": {}, "gpu": {"extends": layout.optional.host}}
        if only := layout.recipe.gpu_tests:
            whole["suites"]["gpu"]["change-steps"] = {only.name: {"tests": only.tests}}
    step, narrowing = _own_tests(layout), layout.recipe.narrowing
    if not step or not narrowing:
        comment = "# A component: the files that select it, and how it is tested. Add a spec like this for each part.\n"
        return {"core": comment + dump(whole)}
    taken = [name.lower() for name in layout.components]
    rest = next((name for name in ("core", "framework") if name not in taken), "everything-else")
    whole["paths"] += [f"!{escape(parent)}/{escape(name)}/**" for name in layout.components]
    each: Data = {"for-each": [f"{parent}/*", *(f"!{parent}/{name}" for name in layout.untested)], "extends": "tested"}
    if narrowing.env:  # the rest does not build them, and so does not run their tests
        each |= {"env": narrowing.env, "depends-on": rest}
    each["change-steps"] = {step.name: _keys(step, on_gpu=bool(layout.needs))}
    first = next(iter(layout.components))
    return {
        rest: "# All that is in no other component.\n" + dump(whole),
        "components": _COMPONENTS.format(example=first if first.isidentifier() else "NAME") + dump(each),
        **{name: dump({"extends": vendor.host}) for name, vendor in layout.components.items() if vendor},
    }


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
