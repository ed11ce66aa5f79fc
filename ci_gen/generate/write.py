"""Bring the generated files on disk up to date, touching no file that is not ours."""

import contextlib
import difflib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ci_gen.generate.bundle import runtime_files
from ci_gen.generate.names import WORKFLOWS, mark
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import HOME, MANIFEST
from ci_gen.runtime.select.redefined import LINT_CONFIG


@dataclass(frozen=True)
class Edit:
    path: str
    old: str | None  # None: there is no such file
    new: str | None

    @property
    def verb(self) -> str:
        return "created" if self.old is None else "removed" if self.new is None else "updated"

    def diff(self) -> str:
        """Of what people read. The manifest and the runtime are only named."""
        if self.path == MANIFEST or self.path in runtime_files():
            return f"{self.path} would be {self.verb}\n"
        sides = [(side or "").splitlines(keepends=True) for side in (self.old, self.new)]
        return "".join(difflib.unified_diff(sides[0], sides[1], f"a/{self.path}", f"b/{self.path}"))


def pending(root: Path, files: dict[str, str]) -> list[Edit]:
    """What must change. Line ends do not count."""
    found = [*(root / WORKFLOWS).glob("*"), *(root / HOME).rglob("*")]  # a workflow in a subfolder was put there
    edits, foreign = [], []
    if os.path.lexists(root / LINT_CONFIG.replace(".yaml", ".yml")):  # the project's own, which ours would hide
        files = {name: content for name, content in files.items() if name != LINT_CONFIG}
    for name in sorted({*files, LINT_CONFIG, *(path.relative_to(root).as_posix() for path in found)}):
        path = root / name
        old = path.read_text("utf-8-sig", "replace") if path.is_file() and not path.is_symlink() else None
        if old is not None and _is_ours(name, old):
            if old != files.get(name):
                edits.append(Edit(name, old, files.get(name)))
        elif name in files and os.path.lexists(path):
            if name != LINT_CONFIG:
                foreign.append(name)
        elif name in files:
            edits.append(Edit(name, None, files[name]))
    if foreign:
        listing = "".join(f"\n  {name}" for name in foreign)
        raise UserError(f"nothing was written, as ci-gen did not write these files; move or rename them:{listing}")
    return edits


def apply(root: Path, edits: list[Edit]) -> None:
    """Write every file aside first, so that a full disk changes nothing; then move each into place."""
    if not edits:
        return
    (root / HOME).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root / HOME, prefix=".new-") as aside:
        for number, edit in enumerate(edits):
            if edit.new is not None:
                (root / edit.path).parent.mkdir(parents=True, exist_ok=True)
                draft = Path(aside, str(number))
                draft.touch(0o777 if edit.new.startswith("#!") else 0o666)
                draft.write_bytes(edit.new.encode())
        # Removals first: where case does not count, a renamed component's old file is also its new one.
        for edit in (edit for edit in edits if edit.new is None):
            (root / edit.path).unlink()
        for number, edit in enumerate(edits):
            if edit.new is not None:
                Path(aside, str(number)).replace(root / edit.path)
    for edit in edits:
        if edit.new is None and edit.path.startswith(HOME):
            with contextlib.suppress(OSError):  # unless it was the last file there
                os.removedirs((root / edit.path).parent)


def _is_ours(name: str, content: str) -> bool:
    head = content[:1000]
    return any(opening + mark(name) in head for opening in ("# ", "// ", '"generated": "'))
