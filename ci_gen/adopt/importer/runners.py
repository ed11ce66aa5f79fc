"""What a job's `runs-on` and `container` tell of the place where its steps run."""

import json
import re
import shlex
from collections.abc import Sequence

from ci_gen.adopt.importer.context import DOWNLOAD, EXPRESSION, UPLOAD, reads
from ci_gen.adopt.importer.evaluate import Unknown, spelled, value
from ci_gen.adopt.importer.originals import is_action, stands_alone
from ci_gen.generate.expressions import texts_in
from ci_gen.runtime.core.cells import MATRIX_VALUE, Cell, fill_in
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Data

_HOSTED = re.compile(r"(?i)(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-intel|-x?large)?")
_UNFIT = re.compile(r"(?i)(?<![a-z])(win|mac|osx)(?![a-z])|macos|windows|darwin|ubuntu-(slim|1|20)")
_WHOLE_AXIS = re.compile(r"\$\{\{\s*matrix\.[\w-]+\s*\}\}")
_AXIS = re.compile(r"\bmatrix\.([\w-]+)")


def labels(job: Data, cells: Sequence[Cell]) -> list[str]:
    """All that it may ask for. Where that cannot be worked out, the words from which it is."""
    matrix = given(job.get("strategy")).get("matrix")
    found = []
    for text in texts_in(job.get("runs-on")):
        if not cells and _WHOLE_AXIS.fullmatch(text) and isinstance(matrix, dict):
            found += list(texts_in(_values_of(_AXIS.findall(text), matrix))) or [text]
            continue
        for known in [{"matrix": typed(cell)} for cell in cells] or [{}]:
            found += _worked_out(text, known)
        if not cells and reads(text, "matrix"):
            found += texts_in(_values_of(_AXIS.findall(text), matrix))
    if any(reads(label, "needs") for label in found):  # an earlier job may choose the runner for the cell's system
        found += unfit(list(texts_in(cells)))
    return list(dict.fromkeys(filter(None, found)))


def _values_of(axes: list[str], matrix: object) -> object:
    """The parts of a matrix that can give these axes their values."""
    if not axes or not isinstance(matrix, dict):
        return matrix
    rules = [matrix, *listed(matrix.get("include"))]
    return [[rule.get(axis) for axis in axes] if isinstance(rule, dict) else rule for rule in rules]


def _worked_out(text: str, known: Data) -> list[str]:
    def filled(found: re.Match[str]) -> str:
        result = value(found[1], known)
        if isinstance(result, Unknown):
            return " ".join(found[0].split())
        return "\0".join(texts_in(result)) or spelled(result)

    return EXPRESSION.sub(filled, text).strip().split("\0")


def is_own(names: Sequence[str]) -> bool:
    """Is one of these labels not GitHub's?"""
    return not all(map(_HOSTED.fullmatch, names))


def unfit(names: Sequence[str]) -> list[str]:
    """Those that name a system without bash or a Python for the runtime."""
    return [name for name in names if _UNFIT.search(name)]


def is_own_linux(job: Data, cells: Sequence[Cell]) -> bool:
    """May it run on a Linux machine that is not GitHub's?"""
    if cells:
        return any(is_own(names) and not unfit(names) for names in (labels(job, [cell]) for cell in cells))
    names = labels(job, cells)
    in_every_cell = [EXPRESSION.sub("", label) for label in texts_in(job.get("runs-on"))]
    return is_own([name for name in names if not _UNFIT.search(name)]) and not unfit(in_every_cell)


def may_change_system(job: Data, cells: Sequence[Cell]) -> bool:
    """Is its runner computed, while its steps ask which system they are on?"""
    is_computed = any(reads(label, "needs|vars|inputs") for label in labels(job, cells))
    return is_computed and reads([{"if": given(step).get("if")} for step in job["steps"]], r"runner\.os")


def defaults_to_sh(job: Data, cells: Sequence[Cell]) -> bool:
    """In a container GitHub's shell is sh. A job that is in one only at times must do with bash too."""
    if "container" not in job:
        return False
    found = EXPRESSION.fullmatch(str(_container(job).get("image")))
    if not found:
        return True
    is_empty = any(value(found[1], {"matrix": cell}) in ("", None) for cell in cells if cell)
    return not is_empty and not re.search(r"\bnull\b|\|\| *''", found[1])


def lacks_bash(job: Data, cells: Sequence[Cell]) -> bool:
    """By the name of its container's image."""
    image = str(_container(job).get("image"))
    return any(re.search("alpine|busybox|musllinux", fill_in(image, cell)) for cell in cells or [{}])


def as_image(job: Data, steps: Sequence[Data], names: Sequence[str], cells: Sequence[Cell]) -> Data | None:
    """`image` and its keys, if the container takes a machine's GPUs and the runtime's own would do the same.

    With `image` the GPUs are leased. The runners of a Kubernetes scale set, which may have no engine, lack the label
    `self-hosted`.
    """
    container = _container(job)
    commands = [place for place, step in enumerate(steps) if "run" in step]
    inside = steps[commands[0] : commands[-1] + 1]
    actions = [step for step in steps if "uses" in step]
    options, image = str(container.get("options", "")), str(container.get("image"))
    text = json.dumps([options, container.get("volumes"), container.get("env"), MATRIX_VALUE.sub("", image)])
    if (
        "self-hosted" not in names
        or "services" in job
        or not isinstance(typed(container.get("image")), str)
        or container.keys() - {"image", "options", "volumes", "ports", "env"}
        or not all(fill_in(image, cell) for cell in cells)
        or "${{" in text
        or "$" in options
        or "run" in steps[0]
        or any(map(stands_alone, inside))
        or reads(inside, r"steps\.[\w-]+\.(outcome|conclusion)|hashFiles|job")
        or not all(map(_keeps_to_the_workspace, actions))
        or re.search(r"/__[wte]\b|/github/|\bdocker\b", json.dumps(steps))
    ):
        return None
    rest, all_gpus = re.subn(r"""--gpus[= ]+["']?all["']?""", "", options)
    others = rest + json.dumps([job.get("env"), container.get("env"), steps])
    if not all_gpus or re.search("--gpus|--runtime|VISIBLE_DEVICES", others):
        return None
    try:
        words = shlex.split(rest) + [f"--volume={spelled(volume)}" for volume in listed(container.get("volumes"))]
    except ValueError:
        return None
    words += [f"--publish={port}" for port in listed(container.get("ports"))]
    keys = {"image": container["image"], "container-options": words, "gpus": "all"}
    return {key: item for key, item in keys.items() if item} | {"env": given(container.get("env"))}


def _container(job: Data) -> Data:
    return given(job["container"]) if isinstance(job["container"], dict) else {"image": job["container"]}


def _keeps_to_the_workspace(step: Data) -> bool:
    is_outside = re.search(r"(?m)^\s*[/~]|\$\{\{\s*env", str(given(step.get("with")).get("path", "")))
    return any(is_action(step, action) for action in ("actions/checkout", UPLOAD, DOWNLOAD)) and not is_outside
