"""A stand-in for GitHub: a remote repository, depth-1 checkouts of it, and events."""

import json
import shutil
from dataclasses import dataclass
from itertools import count

from tests.helpers import HOSTS, Repo, names

ZERO = "0" * 40
STEP = "host: cpu\nsteps: [{run: 'true'}]\n"
SPECS = {
    "project": HOSTS + "ignore: [docs/**]\n",
    "gpu": STEP + "paths: [gpu/**, core/**]\n",
    "ib": STEP + "paths: [ib/**, core/**]\n",
}
ALL = "everything"


@dataclass
class Selection:
    plan: dict
    outputs: dict
    summary: str
    log: str
    status: int = 0

    @property
    def chosen(self):
        return ALL if self.plan["everything"] else names(self.plan)


class Hub(Repo):
    """The remote. Commit A on main holds core/, gpu/, ib/ and docs/, with specs and generated files."""

    def __init__(self, folder, template=None):
        self.folder, self.numbers = folder, count()
        if template:
            shutil.copytree(template.root, folder / "remote")
        super().__init__(folder / "remote")
        if not template:
            self.specs(**SPECS).generate().commit("core/a.c", "gpu/a.c", "ib/a.c", "docs/a.md")
            self.git("config", "uploadpack.allowFilter", "true")
        self.a = self.git("rev-parse", "HEAD")

    def respec(self, **specs):
        self.a = self.specs(**{"project": None, **specs}).generate().commit()

    def branch(self, name, start=None):
        self.git("checkout", "-q", "-B", name, start or self.a)

    def many(self, number, path):
        """Add commits to the current branch, quickly."""
        ref, script = self.git("symbolic-ref", "HEAD"), ""
        for n in range(number):
            script += f"commit {ref}\ncommitter t <t@example.invalid> {1700000000 + n} +0000\ndata 0\n"
            script += f"from {ref}^0\n" * (n == 0) + f"M 644 inline {path}\ndata <<E\n{n}\nE\n"
        self.run("git", "fast-import", "--quiet", input=script)
        self.git("reset", "-q", "--hard")
        return self.git("rev-parse", "HEAD")

    def test_merge(self, base, head):
        self.git("checkout", "-q", "--detach", base)
        self.git("merge", "-q", "--no-ff", "-m", "merge", head)
        self.git("update-ref", "refs/pull/7/merge", "HEAD")
        return self.git("rev-parse", "HEAD")

    def checkout(self, commit, into=None, depth=1):
        """As actions/checkout does it."""
        clone = into or Repo(self.folder / f"checkout-{next(self.numbers)}")
        if not into:
            clone.git("init", "-q")
            clone.git("remote", "add", "origin", self.root.as_uri())
        clone.git("fetch", "-q", "--no-tags", *([f"--depth={depth}"] if depth else []), "origin", commit)
        clone.git("checkout", "-q", "--force", "--detach", commit)
        return clone

    def select(self, clone, name, event, env=None, status=0, command=(".github/ci-gen/ci-select",)):
        files = {key: self.folder / f"{key}-{next(self.numbers)}" for key in ("EVENT_PATH", "OUTPUT", "STEP_SUMMARY")}
        for path in files.values():
            path.touch()
        files["EVENT_PATH"].write_text(json.dumps(event))
        github = {f"GITHUB_{key}": value for key, value in {**files, "ACTIONS": "true", "EVENT_NAME": name}.items()}
        done = clone.run(*command, "--format", "json", env=github | (env or {}), status=status)
        outputs = dict(line.split("=", 1) for line in files["OUTPUT"].read_text().splitlines())
        plan = json.loads(done.stdout) if done.stdout else None
        return Selection(plan, outputs, files["STEP_SUMMARY"].read_text(), done.stdout + done.stderr, done.returncode)

    def push(self, before, after, ref="refs/heads/main", clone=None, **options):
        return self.select(clone or self.checkout(after), "push", push(before, after, ref), **options)

    def change(self, *paths, **options):
        """Commit to main, and select for that push."""
        before = self.git("rev-parse", "HEAD")
        return self.push(before, self.commit(*paths), **options)


def push(before, after, ref="refs/heads/main"):
    return {"before": before, "after": after, "ref": ref, "repository": {"default_branch": "main"}}


def pull_request(base, head, labels=(), number=7, **more):
    request = {"number": number, "base": {"ref": "main", "sha": base}, "head": {"ref": "feat", "sha": head}}
    request["labels"] = [{"name": label} for label in labels]
    return {"action": "synchronize", "number": number, "pull_request": request, **more}


def gate(clone, expected, **results):
    """Run the generated gate on these job results; returns the finished process."""
    env = {f"CI_GATE_{job.upper()}": f"{job} {result}" for job, result in results.items()}
    return clone.run(".github/ci-gen/ci-gate", env={"CI_EXPECTED": expected, **env}, status=None)
