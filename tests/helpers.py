"""Real projects and repositories for tests, driven through the real commands."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).resolve().parents[1]
EXAMPLE = CHECKOUT / "examples/counters"
HOSTS = "hosts: {cpu: {labels: [self-hosted, cpu]}}\n"


class Repo:
    """A folder that may be a project, a git repository, or both."""

    def __init__(self, root, files=None):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.write(files or {})

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return self

    def specs(self, project=HOSTS, **components):
        """Write `_project.yml`, unless it is None, and a spec for each keyword."""
        named = components if project is None else {"_project": project, **components}
        return self.write({f"component_specs/{name}.yml": text for name, text in named.items()})

    def read(self, name):
        return (self.root / name).read_text()

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, *touched, message="change"):
        """Change these files, commit all that is there, and return the commit."""
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        for name in touched:
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write("\n")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def environment(self, env=None):
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        return {**os.environ, "PATH": path, **{key: str(value) for key, value in (env or {}).items()}}

    def run(self, *argv, status=0, env=None, **options):
        """Run a command in the folder. `status=None` accepts any exit status; a traceback is never accepted."""
        options = {"cwd": self.root, "timeout": 120, **options}
        argv = [str(word) for word in argv]
        done = subprocess.run(argv, env=self.environment(env), capture_output=True, errors="replace", **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr}"
        return done

    def json(self, *argv, **options):
        return json.loads(self.run(*argv, "--format", "json", **options).stdout)

    def generate(self):
        self.run("ci-gen")
        return self

    def plan(self, *args, **options):
        return self.json("ci-select", *args, **options)


def example(root):
    """A committed copy of the example."""
    shutil.copytree(EXAMPLE, root, ignore=shutil.ignore_patterns("build", ".github"))
    repo = Repo(root).generate()
    repo.commit()
    return repo


def names(plan):
    return {component["name"] for component in plan["components"]}


def ids(plan):
    return [job["id"] for job in plan["jobs"]]
