"""Carry a build from the host that made it to the host that tests it, with its modes and links."""

from __future__ import annotations

import json
import mmap
import os
import tarfile
import time

from ..core.console import UserError
from .definition import Handover
from .globs import within

_HEADER = "CI_GEN.build"


def pack(root: str, handover: Handover, archive: str, variables: str) -> None:
    names: dict[str, None] = {}
    for pattern in handover.files:
        found = within(root, pattern)
        if not found:
            raise UserError(f"nothing to hand over: the build made no {pattern}")
        names.update(dict.fromkeys(found))
    bound = None if handover.relocatable else next((name for name in names if _mentions(root, name)), None)
    header = {_HEADER: json.dumps({"root": root, "bound": bound, "variables": variables})}
    os.makedirs(os.path.dirname(archive), exist_ok=True)
    with tarfile.open(archive + ".part", "w", pax_headers=header) as tar:
        for name in names:
            tar.add(os.path.join(root, name), name, recursive=False, filter=lambda member: _relative(member, root))
    os.replace(archive + ".part", archive)


def unpack(root: str, archive: str) -> str:
    """Returns the `variables` that it was packed with."""
    now = time.time()

    def adopt(member: tarfile.TarInfo) -> tarfile.TarInfo:
        path = os.path.join(root, member.name)
        if member.isdev() or os.path.commonpath([root, os.path.realpath(os.path.dirname(path))]) != root:
            raise UserError(f"the build holds {member.name}, which is no file of the project")
        if os.path.islink(path) or os.path.isfile(path):
            os.unlink(path)
        # All equally new, and newer than the checkout, so that make rebuilds nothing.
        member.mtime, member.uid, member.gid, member.uname, member.gname = now, os.getuid(), os.getgid(), "", ""
        return member

    try:
        with tarfile.open(archive) as tar:
            built = json.loads(tar.pax_headers[_HEADER])
            if built["bound"] and built["root"] != root:
                raise UserError(
                    f"the build was made in {built['root']}, which {built['bound']} mentions, but this workspace is "
                    f"{root}; give both hosts the same path, or set `relocatable: true` in `split` if it works anywhere"
                )
            tar.extraction_filter = lambda member, _: member  # `adopt` checks; newer Pythons would drop modes
            tar.extractall(root, map(adopt, tar))
            return str(built["variables"])
    except (tarfile.TarError, KeyError, ValueError) as error:
        raise UserError(f"the build is damaged ({error}); run its job again") from None


def _relative(member: tarfile.TarInfo, root: str) -> tarfile.TarInfo | None:
    if member.issym() and (member.linkname + "/").startswith(root + "/"):
        member.linkname = os.path.relpath(member.linkname, os.path.dirname(os.path.join(root, member.name)))
    return None if member.isdev() else member


def _mentions(root: str, name: str) -> bool:
    path = os.path.join(root, name)
    if os.path.islink(path) or not os.path.isfile(path) or not os.path.getsize(path):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(os.fsencode(root)) >= 0
