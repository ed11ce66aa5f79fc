"""An audit as text and JSON, and the component graph as Mermaid."""

import json
import re
from collections import Counter

from ci_gen.adopt.audit.findings import Finding
from ci_gen.runtime.core.console import count, printable
from ci_gen.spec.model import Project


def as_text(findings: list[Finding], project: Project, files: int) -> str:
    scope = f"{count(files, 'file')} and {count(len(project.components), 'component')}"
    if not findings:
        return f"No finding in {scope}"
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in Counter(f.kind for f in findings).items())
    return "\n\n".join([*map(_text, findings), f"{count(len(findings), 'finding')} in {scope}: {kinds}"])


def _text(finding: Finding) -> str:
    problem = finding.problem
    if finding.kind == "unclaimed":  # it has no line
        return printable(f"{problem.at.file}: unclaimed: {problem.message}") + f"\n  {printable(problem.remedy)}"
    return problem.render(finding.kind)


def as_json(findings: list[Finding]) -> str:
    entries = [
        {
            "kind": finding.kind,
            "path": finding.problem.at.file,
            "line": None if finding.kind == "unclaimed" else finding.problem.at.line,
            "message": finding.problem.message,
            "remedy": finding.problem.remedy,
            "files": finding.files,
        }
        for finding in findings
    ]
    return json.dumps({"findings": entries})


def as_mermaid(findings: list[Finding], project: Project) -> str:
    """Nodes have numbers for ids, because a name such as `end` is a keyword."""
    ids = {name: f"c{number}" for number, name in enumerate(project.components)}
    lines, edges = ["flowchart LR"], []
    for name, component in project.components.items():
        hosts = ", ".join(dict.fromkeys(stage.host.name for suite in component.suites for stage in suite.stages))
        lines.append(f'{ids[name]}["{_label(name)}<br/>{_label(hosts)}"]')
        edges += [(name, "-->|depends on|", other) for other in component.depends_on]
        for suite in component.suites:
            edges += [(name, "-.->|waits for|", other.partition("/")[0]) for other in suite.needs]
            edges += [(name, "==>|covers|", other.partition("/")[0]) for other in suite.covers]
    edges += [(f.link[0], "-.-x|includes, undeclared|", f.link[1]) for f in findings if f.link]
    lines += [f"{ids[start]} {arrow} {ids[end]}" for start, arrow, end in dict.fromkeys(edges) if start != end]
    return "\n  ".join(lines)


def _label(text: str) -> str:
    return re.sub(r"[^\w ,.+-]|\b_|_\b", lambda found: f"#{ord(found[0])};", printable(text))
