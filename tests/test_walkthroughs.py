"""Follow each walk-through as its reader would, in a copy of its example.

A `diff` block edits the file that its first line names. In a `console` block, each `$` line runs in bash and must print
the lines under it, where `...` stands for any text and times may differ. A command must succeed, unless `echo $?`
follows it. Other blocks, such as `sh`, are not run.
"""

import importlib.metadata
import os
import re
import shutil
import subprocess

import pytest

from tests.helpers import BIN, CHECKOUT, Repo
from tests.tools.containers import IMAGES, fill
from tests.tools.system import installed, merged, program

BLOCK = re.compile(r"^```(console|diff)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TIME = re.compile(r" *\b(\d+m )?\d+(\.\d+)? ?s\b")
IMAGE = "localhost/kernels-ci:1"
PYTEST_PACKAGES = ["pytest", "pluggy", "iniconfig", "packaging", "pygments"]


def follow(page, example, folder, env=None):
    repo = Repo(shutil.copytree(CHECKOUT / "examples" / example, folder / example))
    blocks = BLOCK.findall((CHECKOUT / "docs" / page).read_text())
    assert blocks
    for kind, text in blocks:
        if kind == "diff":
            edit(repo, text)
        else:
            type_in(repo, text, env)


def edit(repo, diff):
    header, *lines = diff.splitlines(keepends=True)
    name = header.removeprefix("# ").strip()
    old = "".join(line[1:] for line in lines if line[0] in " -")
    new = "".join(line[1:] for line in lines if line[0] in " +")
    text = repo.read(name)
    assert text.count(old) == 1, f"{name} does not hold this once:\n{old}\nIt reads:\n{text}"
    (repo.root / name).write_text(text.replace(old, new))


def type_in(repo, session, env):
    entries = [entry.partition("\n")[::2] for entry in re.split(r"(?m)^\$ ", session)[1:]]
    status = 0
    for command, shown in entries:
        if command == "echo $?":
            assert str(status) == shown.strip()
            status = 0
            continue
        assert status == 0
        done = merged(["bash", "-c", command], cwd=repo.root, env=repo.environment(env), timeout=300)
        assert matches(shown, done.stdout), f"$ {command}\n{done.stdout}\nThe page shows:\n{shown}"
        status = done.returncode
    assert status == 0


def matches(shown, printed):
    parts = re.split(r"(?m)^ *\.\.\.\n|\.\.\.", TIME.sub(" TIME", shown))
    return re.fullmatch(".*".join(map(re.escape, parts)), TIME.sub(" TIME", printed), re.DOTALL)


def import_python_image(engine, root):
    """Stands in for the image that the page builds, which needs a registry: the system's Python, with our pytest."""
    python = installed("/usr/bin/python3").resolve()
    fill(root, [*IMAGES["tools"], "python3"])
    unneeded = shutil.ignore_patterns("test", "config-*", "sitecustomize.py")
    library = shutil.copytree(f"/usr/lib/{python.name}", root / "usr/lib" / python.name, ignore=unneeded)
    for package in PYTEST_PACKAGES:
        for file in importlib.metadata.files(package):
            if ".." not in file.parts and file.locate().exists():
                (library / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), library / file)
    archive = shutil.make_archive(root, "tar", root)
    subprocess.run(["podman", "import", "--change=ENV=PATH=/usr/bin", archive, IMAGE], env=engine.env, check=True)


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    """The pages show a laptop."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_only_times_and_dots_may_differ():
    assert matches("passed  a  1.5s\n...\nin ...\n", "passed  a   12s\nb\nc\nin /tmp\n")
    assert not matches("passed  a  1.5s\n", "failed  a  1.5s\n")
    assert not matches("2 jobs\n", "2 jobs\nand a warning\n")


def test_cmake(tmp_path):
    program("cmake")
    path = f"{BIN}:{program('nvcc', 'nvcc').parent}:{os.environ['PATH']}"
    follow("walk-cmake.md", "cmake-cuda", tmp_path, {"PATH": path})


@pytest.mark.parametrize("engine", ["podman"], indirect=True)
def test_python(tmp_path, engine):
    import_python_image(engine, tmp_path / "image")
    env = {name: value for name, value in engine.env.items() if name != "PATH"}
    follow("walk-python.md", "python-kernels", tmp_path, env)


def test_migration(tmp_path):
    program("cc")
    follow("walk-migration.md", "migration", tmp_path)
