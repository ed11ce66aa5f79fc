"""All that ci-gen writes, by path from the project root. No I/O but reading our own runtime."""

from importlib import resources
from pathlib import Path

from ci_gen.generate import limits
from ci_gen.generate.entry import entry_workflow
from ci_gen.generate.layout import lay_out
from ci_gen.generate.manifest import compile_manifest, dumps
from ci_gen.generate.names import heading, script_path, workflow_path
from ci_gen.generate.scripts import render_script
from ci_gen.generate.workflows import component_workflow
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, HOME, MANIFEST, digest
from ci_gen.spec.model import Project

LAUNCHERS = {"ci-select": "select.command", "ci-job": "job.launch", "ci-gate": "select.gate"}
_LAUNCHER = """\
#!/usr/bin/env -S python3 -IS
# {heading}
import os
import sys

if sys.version_info < (3, 9):
    sys.exit("{name} needs Python 3.9 or later as python3")
here = os.path.dirname(os.path.realpath(__file__))
sys.path.insert(0, here)
sys.dont_write_bytecode = True

from ci_runtime.{module} import main

sys.exit(main(os.path.dirname(os.path.dirname(here))))
"""


def generate(project: Project) -> dict[str, str]:
    layout = lay_out(project)
    limits.check_suites(project, layout)
    workflows = {workflow_path(name): component_workflow(project, c, layout) for name, c in project.components.items()}
    if not project.standalone:
        workflows[ENTRY_WORKFLOW] = entry_workflow(project, layout)
    files = workflows | runnable(project)
    manifest = compile_manifest(project, layout, {path: digest(content.encode()) for path, content in files.items()})
    limits.check_sizes(project, manifest, workflows)
    return files | {MANIFEST: dumps(manifest) + "\n"}


def runnable(project: Project) -> dict[str, str]:
    """What running jobs needs besides the manifest: the scripts and the runtime."""
    files = {
        script_path(suite): render_script(component, suite)
        for component in project.components.values()
        for suite in component.suites
        if suite.scripted
    }
    for name, module in LAUNCHERS.items():
        files[f"{HOME}/{name}"] = _LAUNCHER.format(heading=heading(name), name=name, module=module)
    top = Path(str(resources.files("ci_gen.runtime")))
    for source in sorted([*top.rglob("*.py"), *top.rglob("*.sh")]):
        files[f"{HOME}/ci_runtime/{source.relative_to(top)}"] = f"# {heading(source.name)}\n{source.read_text('utf-8')}"
    # bash cannot run a script with CRLF line ends.
    return files | {f"{HOME}/.gitattributes": f"# {heading('.gitattributes')}\n* text eol=lf\n"}
