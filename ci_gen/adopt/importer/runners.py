"""What a job's `runs-on` and `container` tell of the place where its steps run."""

import json
import re
import shlex
from collections.abc import Collection, Iterable, Sequence

from ci_gen.adopt.importer.context import DOWNLOAD, EXPRESSION, UPLOAD, reads
from ci_gen.adopt.importer.evaluate import Unknown, spelled, value
from ci_gen.adopt.importer.originals import is_action
from ci_gen.generate.expressions import texts_in
from ci_gen.runtime.core.cells import MATRIX_VALUE, Cell, fill_in
from ci_gen.spec.document import given, listed, typed
from ci_gen.spec.model import Data

_HOSTED = re.compile(r"(?i)(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-intel|-x?large)?")
_UNFIT = re.compile(r"(?i)(?<![a-z])(win|mac|osx)(?![a-z])|macos|windows|darwin|ubuntu-(slim|1|20)")
_NEW_PYTHON = re.compile(r"(?i)(py|python)[:_-]?3\.?(9|[1-9]\d)(?!\d)|python:(3|latest|slim)(?![.\d])|rapidsai/")
_SOME_PYTHON = re.compile(r"(?i)pytorch|tensorflow|vllm|sglang")
_OLD_PYTHON = re.compile(
    r"(?i)(py|python)[:_-]?(2|3\.?[0-8](?!\d))|ubuntu[:_-]?(1\d|20)|focal|bionic|buster|centos|manylinux|leap|sles"
    r"|(rocky|alma|rhel|ubi|el)(linux)?[:_-]?[78]|pytorch:(1\.|1\d\.|2[0-2]\.|23\.0[1-4])"
)
_CALLS_PYTHON = re.compile(r"(?m)(^|[;&|(])\s*(\w+=\S*\s+)*(python3?|pip3?|pytest|source activate)(\s|$)")
_INSTALLS_PYTHON = re.compile(
    r"\b(apt|apt-get|dnf|apk)\b(\\\n|.)*\b(install|add)\b(\\\n|.)*\spython3(-pip|-venv|-dev)?\s"
)
_BRINGS_PYTHON = re.compile(
    r"(?i)setup-python|conda|mamba|pixi|\buv\b(?! pip)|pyenv|spack|GITHUB_PATH|\bPATH\b|activate|\bsource\s|\bmodule\s"
    r"|\b(apt|apt-get|yum|dnf|apk|zypper)\b[\s\S]*(python|pip)|^\./\S*\n|(install|setup|deps|bootstrap)\S*\.sh"
)


def labels(job: Data, cells: Sequence[Cell]) -> list[str]:
    """All that it may ask for. Where that cannot be worked out, the words from which it is."""
    found = []
    for text in texts_in(job.get("runs-on")):
        for known in [{"matrix": typed(cell)} for cell in cells] or [{}]:
            found += _worked_out(text, known)
        if not cells and reads(text, "matrix"):
            found += texts_in(job.get("strategy"))
    return list(dict.fromkeys(filter(None, found)))


def _worked_out(text: str, known: Data) -> list[str]:
    def filled(found: re.Match[str]) -> str:
        result = value(found[1], known)
        return (
            " ".join(found[0].split())
            if isinstance(result, Unknown)
            else "\0".join(texts_in(result)) or spelled(result)
        )

    return EXPRESSION.sub(filled, text).strip().split("\0")


def is_own(names: Sequence[str]) -> bool:
    """Is one of these labels not GitHub's?"""
    return not all(map(_HOSTED.fullmatch, names))


def unfit(names: Sequence[str]) -> list[str]:
    """Those that name a system without bash or a Python for the runtime."""
    return [name for name in names if _UNFIT.search(name)]


def has_python(job: Data, cells: Sequence[Cell], with_python: Collection[str]) -> bool:
    """Will its container have Python 3.9 or later when its script starts? The image's name or the steps tell."""
    images = _images(job, cells)
    names = [EXPRESSION.sub("", image) for image in images]
    if all(map(_NEW_PYTHON.search, names)):
        return True
    # A matrix that is computed, or holds whole containers, may name the system.
    matrix = [] if all(images) and names == images else [json.dumps([job.get("strategy"), cells])]
    if any(map(_OLD_PYTHON.search, [*images, *matrix])):
        return False
    if all(_SOME_PYTHON.search(name) or image in with_python for name, image in zip(names, images, strict=True)):
        return True
    steps = _steps(job)
    checkout = next((place for place, step in enumerate(steps) if is_action(step, "actions/checkout")), 0)
    if any("if" not in step and _INSTALLS_PYTHON.search(f"{step.get('run')}\n") for step in steps[:checkout]):
        return True
    for place, step in enumerate(steps):
        if is_action(step, "actions/setup-python") and "if" not in step and not _calls_python(steps[:place]):
            version = str(given(step.get("with")).get("python-version"))
            has_run = any("run" in earlier for earlier in steps[checkout:place])
            return not has_run and all(_NEW_PYTHON.search(f"py{fill_in(version, cell)}") for cell in cells or [{}])
    return _calls_python(steps)


def images_with_python(jobs: Iterable[Data]) -> set[str]:
    """Those in which one of these jobs calls a Python that must have come with the image."""
    images = {str(_container(job).get("image")) for job in jobs if "container" in job and _calls_python(_steps(job))}
    return {image for image in images if "${{" not in image}


def _calls_python(steps: Sequence[Data]) -> bool:
    """Does a step call Python before any can have installed one?"""
    for step in steps:
        run = str(step.get("run", ""))
        call = _CALLS_PYTHON.search(run) if "if" not in step else None
        before = run[: call.start()] if call else run
        if _BRINGS_PYTHON.search(f"{step.get('uses', '')}\n{before}"):
            return False
        if call:
            return not re.search(r" -\w*[li]|--login", str(step.get("shell")))  # a profile may change PATH
    return False


def _steps(job: Data) -> list[Data]:
    return [given(given(job.get("defaults")).get("run")) | given(step) for step in job.get("steps", ())]


def _images(job: Data, cells: Sequence[Cell]) -> list[str]:
    """In each cell. Empty where the matrix holds a whole container."""
    image = str(_container(job).get("image"))
    return [_worked_out(fill_in(image, cell), {"matrix": typed(cell)})[0] for cell in cells] or [image]


def as_image(job: Data, steps: Sequence[Data], names: Sequence[str], cells: Sequence[Cell]) -> Data | None:
    """`image` and its keys, if one container started by the runtime on the host does what GitHub's did."""
    container = _container(job)
    commands = [place for place, step in enumerate(steps) if "run" in step]
    inside = steps[commands[0] : commands[-1] + 1]
    actions = [step for step in steps if "uses" in step]
    options, image = str(container.get("options", "")), str(container.get("image"))
    text = json.dumps([options, container.get("volumes"), container.get("env"), MATRIX_VALUE.sub("", image)])
    if (
        "services" in job
        or not isinstance(typed(container.get("image")), str)
        or container.keys() - {"image", "options", "volumes", "ports", "env"}
        or not all(fill_in(image, cell) for cell in cells)
        or "${{" in text
        or "$" in options
        or commands[0] == 0
        or any(step.keys() & {"uses", "if", "continue-on-error"} for step in inside)
        or reads(inside, r"steps\.[\w-]+\.(outcome|conclusion)|hashFiles|job")
        or not all(map(_keeps_to_the_workspace, actions))
        or re.search(r"/__[wte]\b|/github/|\bdocker\b", json.dumps(steps))
    ):
        return None
    rest, all_gpus = re.subn(r"""--gpus[= ]+["']?all["']?""", "", options)
    if re.search("--gpus|--runtime|VISIBLE_DEVICES", rest + json.dumps([job.get("env"), container.get("env"), steps])):
        return None
    # The runtime hides NVIDIA GPUs that the job has not leased, which the engine may have passed in unasked.
    if not all_gpus and is_own(names) and re.search(r"(?i)cuda|nvidia|nvcr|nvhpc", json.dumps([job, names])):
        return None
    try:
        words = shlex.split(rest) + [f"--volume={spelled(volume)}" for volume in listed(container.get("volumes"))]
    except ValueError:
        return None
    words += [f"--publish={port}" for port in listed(container.get("ports"))]
    keys = {"image": container["image"], "container-options": words, "gpus": "all" if all_gpus else None}
    return {key: item for key, item in keys.items() if item} | {"env": given(container.get("env"))}


def _container(job: Data) -> Data:
    return given(job["container"]) if isinstance(job["container"], dict) else {"image": job["container"]}


def _keeps_to_the_workspace(step: Data) -> bool:
    is_outside = re.search(r"(?m)^\s*[/~]|\$\{\{\s*env", str(given(step.get("with")).get("path", "")))
    return any(is_action(step, action) for action in ("actions/checkout", UPLOAD, DOWNLOAD)) and not is_outside
