"""What import did, and what is left for the user to do."""

import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from ci_gen.adopt.importer.advice import Advice
from ci_gen.adopt.importer.convert import Conversion
from ci_gen.adopt.importer.originals import OURS
from ci_gen.adopt.importer.proof import Proof
from ci_gen.generate.names import WORKFLOWS
from ci_gen.runtime.core.console import count, printable, some
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.spec.model import Data

_KEEP_GATE = "To leave a workflow out, name the others: `ci-gen import FILE...`"
SHOWN = 10  # files of a difference; the JSON has them all


def _item(bullet: str, text: str) -> list[str]:
    first = f"  {bullet} "
    return textwrap.wrap(
        printable(text), 118, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
    )


@dataclass(frozen=True)
class Report:
    conversion: Conversion
    proof: Proof | None  # None if there was nothing to import
    advice: Sequence[Advice]
    written: bool

    @property
    def removable(self) -> list[str]:
        return [f"{WORKFLOWS}/{entry.workflow.file}" for entry in self.conversion.imported if not entry.triggers.kept]

    def data(self) -> Data:
        conversion, proof = self.conversion, self.proof
        imported = [
            {
                "workflow": entry.workflow.file,
                "component": entry.component,
                "jobs": list(entry.workflow.jobs),
                "on_own_linux": entry.on_own_linux,
                "passed_through": entry.passed_through,
                "keep_for": entry.triggers.kept,
                "notes": entry.notes,
            }
            for entry in conversion.imported
        ]
        return {
            "imported": imported,
            "left": [
                {"workflow": file, "reason": reason, "on_own_linux": conversion.left_on_own_linux.get(file, [])}
                for file, reason in conversion.left.items()
            ],
            "standalone": conversion.apart,
            "written": list(conversion.specs) if self.written else [],
            "remove": self.removable,
            "checked": proof and {"files": proof.files, "events": proof.events, "jobs": proof.jobs},
            "differences": [asdict(difference) for difference in proof.differences] if proof else [],
            "idle": [{"workflow": one.workflow, "reason": one.difference} for one in proof.idle] if proof else [],
            "advice": [asdict(advice) for advice in self.advice],
        }

    def text(self) -> str:
        sections = (self._imported(), self._left(), self._notes(), self._proof(), self._next(), self._advice())
        return "\n\n".join(filter(None, ("\n".join(map(printable, section)) for section in sections)))

    def _imported(self) -> Iterator[str]:
        imported = self.conversion.imported
        if not imported:
            yield "No workflow can be imported. To start from scratch, run `ci-gen init`."
            return
        lines = sum(text.count("\n") for text in self.conversion.specs.values())
        workflows = count(len(imported), "workflow")
        yield (
            f"Imported {workflows} into {SPECS}/ ({count(lines, 'line')}):"
            if self.written
            else f"{workflows} for {SPECS}/; nothing was written:"
        )
        widths = [max(len(entry.workflow.file) for entry in imported), max(len(entry.component) for entry in imported)]
        for entry in imported:
            passed = len(entry.passed_through)
            scripts = len(entry.workflow.jobs) - passed
            kinds = [count(scripts, "script")] if scripts else []
            if passed:
                first, *others = dict.fromkeys(entry.passed_through.values())
                reasons = f"{first}, among other reasons" if others else first
                kinds.append(f"{count(passed, 'job')} passed through ({reasons})")
            yield f"  {entry.workflow.file:{widths[0]}}  ->  {entry.component:{widths[1]}}  {', '.join(kinds)}"
        own = [job not in entry.passed_through for entry in imported for job in entry.on_own_linux]
        if own:
            yield f"Scripts: {sum(own)} of the {count(len(own), 'job')} on your own Linux runners."
        if left := sum(map(len, self.conversion.left_on_own_linux.values())):
            yield f"Not counted: {count(left, 'job')} on your own Linux runners, in workflows that are left alone."
        calls = [job["uses"] for entry in imported for job in entry.workflow.jobs.values() if "uses" in job]
        if remote := [call for call in calls if not str(call).startswith("./")]:
            yield f"Not counted: {count(len(remote), 'call')} to other repositories' workflows, on unknown runners."

    def _left(self) -> Iterator[str]:
        left = [f"  {file}: {reason}" for file, reason in self.conversion.left.items() if reason != OURS]
        if left:
            yield "Left alone:"
            yield from left

    def _notes(self) -> Iterator[str]:
        by_note: dict[str, list[str]] = {}
        for entry in self.conversion.imported:
            for note in entry.notes:
                by_note.setdefault(note, []).append(entry.workflow.file)
        notes = [f"{some(files)}: {note}" for note, files in by_note.items()]
        if self.conversion.apart:
            notes.insert(
                0, f"The workflows are standalone, with no gate, because {self.conversion.apart}. {_KEEP_GATE}"
            )
        if notes:
            yield "To review:"
        for note in notes:
            yield from _item("-", note)

    def _proof(self) -> Iterator[str]:
        if not (proof := self.proof):
            return
        verdict = count(len(proof.differences), "difference") if proof.differences else "no difference"
        selection = f"{count(proof.files, 'file')} under {count(proof.events, 'event')}"
        yield f"Proof: {verdict} in {selection}, and in the labels, cells and steps of {count(proof.jobs, 'job')}."
        for found in proof.differences:
            files = f" for {some(list(found.files), SHOWN)}" if found.files else ""
            events = f" on {some(list(found.events))}" if found.events else ""
            yield f"  {found.workflow}: {found.difference}{files}{events}"
        if proof.idle:
            yield "Keep these jobs in their originals:"
            yield from (f"  {found.workflow}: {found.difference}" for found in proof.idle)

    def _advice(self) -> Iterator[str]:
        if self.advice:
            yield "To save the most hardware time, judging by the number of jobs:"
        for number, advice in enumerate(self.advice, 1):
            yield from _item(f"{number}.", str(advice))

    def _next(self) -> Iterator[str]:
        if not self.written:
            return
        yield "Next:"
        yield "  - Copy over any comments that you want to keep, then run `ci-gen`."
        if self.removable:
            yield "  - Remove the originals:"
            yield "      git rm \\"
            yield from (f"        {shlex.quote(path)} \\" for path in self.removable[:-1])
            yield f"        {shlex.quote(self.removable[-1])}"
        for entry in self.conversion.imported:
            if entry.triggers.kept:
                yield f"  - Keep {entry.workflow.file}, with only these triggers: {', '.join(entry.triggers.kept)}."
        if any(len(entry.passed_through) < len(entry.workflow.jobs) for entry in self.conversion.imported):
            yield "  - Make sure that self-hosted runners have bash and Python 3.9 or later, which scripts need."
        yield "  - Update the required checks" + ("." if self.conversion.apart else ": `gate` stands for them all.")
        yield "  - As before, a file that no component claims selects nothing. `ci-gen audit` lists such files."
