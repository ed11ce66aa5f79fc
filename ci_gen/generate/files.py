"""All that ci-gen writes, by path from the project root. No I/O but reading our own runtime."""

from pathlib import Path

from ci_gen.generate import limits
from ci_gen.generate.actions import finish_action, python_action, start_action
from ci_gen.generate.bundle import runtime_files
from ci_gen.generate.emit import Column, dump
from ci_gen.generate.entry import entry_workflow, witness_workflow
from ci_gen.generate.expressions import texts_in
from ci_gen.generate.layout import lay_out
from ci_gen.generate.manifest import compile_manifest, render_manifest
from ci_gen.generate.names import FIND_PYTHON, FINISH, START, heading, host_path, script_path, workflow_path
from ci_gen.generate.scripts import host_script, suite_script
from ci_gen.generate.workflows import component_workflow, render
from ci_gen.runtime.core.manifest import ENTRY_WORKFLOW, HOME, MANIFEST
from ci_gen.runtime.select.drift import entry_digests, file_digest
from ci_gen.runtime.select.redefined import LINT_CONFIG
from ci_gen.spec.model import Project

_SETTINGS = {
    # bash cannot run a script with CRLF line ends. GitHub folds the diffs of generated files.
    ".gitattributes": "* text eol=lf\n/ci[-_]* linguist-generated\n/manifest.json linguist-generated\n",
    ".shellcheckrc": "shell=bash\ndisable=SC1091,SC2016,SC2034,SC2088,SC2153,SC2154,SC2164,SC2317,SC2329\n",
}


def generate(project: Project) -> dict[str, str]:
    limits.check_suites(project)
    layout = lay_out(project)
    workflows = {workflow_path(name): component_workflow(project, c, layout) for name, c in project.components.items()}
    files = workflows | witness_workflow(project, layout) | _scripts(project) | _shared_files(project)
    digests = {path: file_digest(content.encode()) for path, content in files.items()}
    entry = {} if project.standalone else {ENTRY_WORKFLOW: entry_workflow(project, layout)}
    manifest = compile_manifest(project, layout, digests, entry_digests(entry.get(ENTRY_WORKFLOW, "")))
    limits.check_sizes(project, manifest, workflows | entry)
    return files | entry | _lint_config(project) | {MANIFEST: render_manifest(project, manifest)}


def _scripts(project: Project) -> dict[str, str]:
    hosts = {host_path(host): host_script(project, host) for host in project.hosts.values()}
    suites = (suite for suite in project.suites if suite.scripted)
    scripts = {script_path(suite): suite_script(project.components[suite.component], suite) for suite in suites}
    return {path: content for path, content in hosts.items() if content} | scripts


def _shared_files(project: Project) -> dict[str, str]:
    files = {f"{HOME}/{name}": f"# {heading(name)}\n{content}" for name, content in _SETTINGS.items()}
    for folder, action in ((START, start_action(project)), (FINISH, finish_action(project))):
        files[f"{folder}/action.yml"] = render(project, heading("action.yml"), action)
    if any(stage.finds_python for suite in project.suites for stage in suite.stages):
        program = Path(__file__).with_name("find_python.mjs").read_text("utf-8")
        files[f"{FIND_PYTHON}/action.yml"] = render(project, heading("action.yml"), python_action())
        files[f"{FIND_PYTHON}/main.mjs"] = f"// {heading('main.mjs')}\n{program}"
    return files | runtime_files()


def _lint_config(project: Project) -> dict[str, str]:
    """actionlint refuses a runner label that it has not been told of."""
    passed = [stage.environment.github.get("runs-on") for suite in project.suites for stage in suite.stages]
    written = texts_in([project.select_on, [host.labels for host in project.hosts.values()], passed])
    labels = sorted({str(label) for label in written if "${{" not in label})
    return {LINT_CONFIG: f"# {heading(LINT_CONFIG)}\n" + dump({"self-hosted-runner": {"labels": Column(labels)}})}
