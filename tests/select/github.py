"""A stand-in for GitHub that runs whole pull requests: its API on loopback, and the generated select and gate jobs.

Other jobs are not run. They get the names that GitHub would give them from the workflow files, and `fails` judges them.
"""

import http.server
import io
import json
import re
import threading
import time
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from ruamel.yaml import YAML

from tests.helpers import Repo, ids
from tests.select.hub import pull_request, push

OURS, FORK = {"id": 1, "full_name": "o/r"}, {"id": 2, "full_name": "guest/r"}
ENTRY = ".github/workflows/ci-gen.yml"
DAY = 86400


@contextmanager
def serving(handler):
    handler.log_message = lambda *args: None
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@cache
def parsed(text):
    return YAML(typ="safe").load(text)


def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def job_name(job_id, job, values):
    """As the runner's JobNameBuilder does it."""
    name = job.get("name", job_id)
    if "${{" in name:
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: str(values.get(found[1].removeprefix("matrix."), "x")), name)
    name += f" ({', '.join(map(str, values.values()))})" if values else ""
    return name if len(name) <= 100 else name[:97] + "..."


def marks(steps, outputs):
    """The conclusions of the steps whose `if` asks for an output of an earlier one."""
    for step in steps:
        if found := re.search(r"steps\.(\w+)\.outputs\.(\w+)", step.get("if", "")):
            assert found[1] in [other.get("id") for other in steps]
            yield step["name"], "success" if outputs.get(found[2]) else "skipped"


@dataclass
class Pull:
    number: int
    branch: str
    fork: bool = False
    base: str = "main"
    draft: bool = False
    labels: list = field(default_factory=list)
    landed: str = ""


@dataclass
class Run:
    id: int
    name: str
    event: dict
    commit: str
    about: dict  # as the API lists it
    attempts: list = field(default_factory=list)  # the jobs of each
    selection: object = None
    gate: object = None
    summary: str = ""
    results: dict = field(default_factory=dict)  # by job id

    @property
    def ran(self):
        return ids(self.selection.plan)

    @property
    def reused(self):
        """By job, the number of the run in which it passed."""
        return {job["id"]: int(job["url"].rpartition("/")[2]) for job in self.selection.plan["reused"]}

    @property
    def green(self):
        return self.gate.returncode == 0


class GitHub:
    def __init__(self, hub):
        self.hub, self.runs, self.pulls, self.artifacts = hub, [], [], []
        self.answers = []  # the route, the query and the body of each
        self.now = time.time() - 3600
        self.fails = lambda job, commit: False  # or a conclusion
        self.records = lambda run: {}  # the files that jobs send to the gate
        self.fault = None  # a status, or a body, for every call
        self.url = ""

    # What people do.

    def open(self, *touched, **options):
        pull = Pull(len(self.pulls) + 1, f"topic-{len(self.pulls) + 1}", **options)
        self.pulls.append(pull)
        self.hub.branch(pull.branch, pull.base)
        self.hub.commit(*touched)
        return pull, self.act(pull, "opened")

    def push(self, pull, *touched, files=None, onto=None):
        """With `onto`, by force."""
        self.hub.branch(pull.branch, onto or pull.branch)
        self.hub.write(files or {}).commit(*touched, message=f"push {len(self.runs)}")
        return self.act(pull, "synchronize")

    def label(self, pull, name):
        pull.labels.append(name)
        return self.act(pull, "labeled", label={"name": name})

    def ready(self, pull):
        pull.draft = False
        return self.act(pull, "ready_for_review")

    def retarget(self, pull, base):
        before, pull.base = pull.base, base
        return self.act(pull, "edited", changes={"base": {"ref": {"from": before}}})

    def act(self, pull, action, **more):
        base, head = self.hub.git("rev-parse", pull.base, pull.branch).split()
        event = pull_request(base, head, pull.labels, pull.number, action=action, **more)
        event["pull_request"] |= {"draft": pull.draft, "base": {"ref": pull.base, "sha": base}}
        event["pull_request"]["head"]["ref"] = pull.branch
        merge = self.hub.test_merge(base, head)
        source = FORK if pull.fork else OURS
        about = {"head_sha": head, "head_branch": pull.branch, "head_repository": source}
        return self.start("pull_request", event, merge, f"refs/pull/{pull.number}/merge", about)

    def queue(self, pull):
        base = self.hub.git("rev-parse", pull.base)
        pull.landed = self._merged(pull)
        branch = f"gh-readonly-queue/{pull.base}/pr-{pull.number}-{base}"
        group = {"head_sha": pull.landed, "head_ref": f"refs/heads/{branch}", "base_ref": f"refs/heads/{pull.base}"}
        return self.start("merge_group", {"merge_group": group}, pull.landed, group["head_ref"], {})

    def merge(self, pull):
        before, ref = self.hub.git("rev-parse", pull.base), f"refs/heads/{pull.base}"
        pull.landed = pull.landed or self._merged(pull)
        self.hub.branch(pull.base, pull.landed)
        return self.start("push", push(before, pull.landed, ref), pull.landed, ref, {})

    def _merged(self, pull):
        self.hub.git("checkout", "-q", "--detach", pull.base)
        self.hub.git("merge", "-q", "--squash", pull.branch)
        return self.hub.commit(message=f"Land (#{pull.number})")

    def move(self, branch, *touched):
        self.hub.branch(branch, branch)
        self.hub.commit(*touched)

    # What GitHub does.

    def start(self, name, event, commit, ref, about):
        called = re.findall(r"uses: \./(\S+\.yml)", self.hub.git("show", f"{commit}:{ENTRY}"))
        usual = {"id": len(self.runs) + 1, "event": name, "path": ENTRY, "head_sha": commit}
        usual |= {"head_branch": ref.removeprefix("refs/heads/"), "repository": OURS, "head_repository": OURS}
        usual["referenced_workflows"] = [{"path": f"o/r/{path}@{commit}", "sha": commit, "ref": ref} for path in called]
        run = Run(usual["id"], name, event, commit, usual | {"created_at": stamp(self.now)} | about)
        self.runs.append(run)
        return self.rerun(run)

    def rerun(self, run, only_failed=False):
        run.about |= {"status": "in_progress", "conclusion": None, "updated_at": stamp(self.now)}
        run.about["run_attempt"] = len(run.attempts) + 1
        kept = {job["name"]: job for job in run.attempts[-1] if job["conclusion"] == "success"} if only_failed else {}
        jobs = []
        run.attempts.append(jobs)
        clone = self._checkout(run.commit)
        if "select" not in kept:
            env = {"GITHUB_API_URL": self.url, "GITHUB_REPOSITORY": "o/r", "GITHUB_TOKEN": "T0K", "no_proxy": "*"}
            env |= {"GITHUB_RUN_ID": run.id, "GITHUB_RUN_ATTEMPT": len(run.attempts), "GITHUB_SHA": run.commit}
            env["CI_PLAN_DIR"] = self.hub.folder / f"plan-{run.id}"
            run.selection = self.hub.select(clone, run.name, run.event, env, status=None)
        results = {"select": "failure" if run.selection.status else "success"}
        steps = parsed(clone.read(ENTRY))["jobs"]["select"]["steps"]
        jobs.append(self._job("select", results["select"], marks(steps, run.selection.outputs)))
        run.results, planned = {}, self._in_workflow_order(run, clone)
        for outer, inner, name, job in planned:
            jobs.append(kept.get(name) or self._job(name, self.fails(job, run.commit) or "success"))
            run.results[job] = jobs[-1]["conclusion"]
            result, *ran = results.get(outer, "success").split()
            results[outer] = " ".join([run.results[job] if result == "success" else result, *ran, inner])
        jobs.append(self._gate(run, clone, results))
        run.about |= {"status": "completed", "conclusion": jobs[-1]["conclusion"], "updated_at": stamp(self.now)}
        return run

    def _checkout(self, commit):
        """With the git commands of actions/checkout, for the select job's own inputs."""
        inputs = parsed(self.hub.git("show", f"{commit}:{ENTRY}"))["jobs"]["select"]["steps"][0]["with"]
        assert inputs["sparse-checkout-cone-mode"] is False
        clone = Repo(self.hub.folder / f"workspace-{next(self.hub.numbers)}" / inputs["path"])
        clone.git("init", "-q", "--template=")
        clone.git("remote", "add", "origin", self.hub.root.as_uri())
        clone.git(
            "fetch", "-q", "--no-tags", "--filter=blob:none", f"--depth={inputs['fetch-depth']}", "origin", commit
        )
        clone.write({".git/info/sparse-checkout": inputs["sparse-checkout"]})
        clone.git("config", "core.sparseCheckout", "true")
        clone.git("checkout", "-q", "--force", commit)
        self.clone = clone
        return clone

    def _in_workflow_order(self, run, clone):
        """For each job that the plan's output starts: the entry workflow's job, the inner one, its name and its id."""
        entry, left = parsed(clone.read(ENTRY))["jobs"], list(run.selection.plan["jobs"])
        for outer, value in json.loads(run.selection.outputs["plan"]).items():
            is_called = ("uses" in entry[outer] and "with" in entry[outer]) or "_component" in entry[outer].get(
                "uses", ""
            )
            workflow = parsed(clone.read(entry[outer]["uses"]))["jobs"] if is_called else entry
            for inner, matrix in (value if is_called else {outer: value}).items():
                key = next(key for key, job in workflow.items() if inner in (key, job.get("name"), f"{outer}-{key}"))
                for values in [{}] if matrix is True else matrix["include"]:
                    name = job_name(key, workflow[key], values)
                    job = next(job for job in left if _is_job(job, inner, values))
                    left.remove(job)
                    ending = " / test" if "uses" in workflow[key] else ""
                    yield outer, inner, (f"{outer} / {name}" if is_called else name) + ending, job["id"]
        assert not left

    def _job(self, name, conclusion, steps=()):
        self.now += 2
        conclusion = "failure" if conclusion is True else conclusion
        steps = [{"name": title, "conclusion": end} for title, end in [("Run", conclusion), *steps]]
        return {"name": name, "conclusion": conclusion, "completed_at": stamp(self.now), "steps": steps}

    def _gate(self, run, clone, results):
        folder = Repo(self.hub.folder / f"gate-{next(self.hub.numbers)}", self.records(run)).root
        summary, seconds = folder / "summary", folder / "seconds"
        env = {f"CI_GATE_{number}": f"{job} {result}" for number, (job, result) in enumerate(results.items())}
        env |= {"CI_EXPECTED": run.selection.outputs["expected"], "CI_RECORDS": folder, "GITHUB_STEP_SUMMARY": summary}
        output = folder / "output"
        output.touch()
        env |= {"GITHUB_OUTPUT": output, "GITHUB_RUN_ATTEMPT": len(run.attempts)}
        run.gate = clone.run(".github/ci-gen/ci-gate", env=env, status=None)
        run.summary, steps = summary.read_text(), parsed(clone.read(ENTRY))["jobs"]["gate"]["steps"]
        for step in steps:
            if "--times" in step.get("run", ""):
                env |= {"CI_PLAN_DIR": self.hub.folder / f"plan-{run.id}", "CI_SECONDS_DIR": seconds}
                clone.run(".github/ci-gen/ci-gate", "--times", env=env)
            elif step.get("with", {}).get("path", "").endswith("ci-seconds") and seconds.exists():
                self.upload(step["with"]["name"], {path.name: path.read_bytes() for path in seconds.iterdir()})
        outputs = dict(line.split("=") for line in output.read_text().split())
        return self._job("gate", "success" if run.green else "failure", marks(steps, outputs))

    def upload(self, name, files):
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, content in files.items():
                archive.writestr(path, content)
        about = {"id": len(self.artifacts), "name": name, "expired": False, "size_in_bytes": data.tell()}
        self.artifacts.append((about | {"created_at": stamp(self.now)}, data.getvalue()))

    # The API.

    def answer(self, path, query):
        """The route as GitHub's description names it, and the body."""
        if path == "actions/workflows/ci-gen.yml/runs":
            wanted = {"head_branch": query.get("branch"), "head_sha": query.get("head_sha")}
            runs = [r.about for r in self.runs[::-1] if all(v in (None, r.about[k]) for k, v in wanted.items())]
            body = {"total_count": len(runs), "workflow_runs": runs[: int(query["per_page"])]}
            return "actions/workflows/{workflow_id}/runs", body
        if found := re.fullmatch(r"actions/runs/(\d+)(/attempts/(\d+))?/jobs", path):
            jobs, size = self.runs[int(found[1]) - 1].attempts[int(found[3] or 0) - 1], int(query["per_page"])
            route = "actions/runs/{run_id}" + ("/attempts/{attempt_number}/jobs" if found[2] else "/jobs")
            return route, {"total_count": len(jobs), "jobs": jobs[(int(query["page"]) - 1) * size :][:size]}
        if found := re.fullmatch(r"commits/(\w+)/pulls", path):
            return "commits/{commit_sha}/pulls", [_about(pull) for pull in self.pulls if pull.landed == found[1]]
        if found := re.fullmatch(r"pulls/(\d+)", path):
            return "pulls/{pull_number}", _about(self.pulls[int(found[1]) - 1])
        assert path == "actions/artifacts"
        listed = [about for about, _ in self.artifacts[::-1] if about["name"] == query["name"]]
        return path, {"total_count": len(listed), "artifacts": listed[: int(query["per_page"])]}

    @contextmanager
    def serve(self):
        github = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                address, token = urlsplit(self.path), self.headers["Authorization"]
                path, query = address.path.removeprefix("/repos/o/r/"), dict(parse_qsl(address.query))
                if path.startswith("/store/"):  # which refuses a token that is not its own
                    return self.reply(403 if token else 200, github.artifacts[int(path[7:])][1])
                if token != "Bearer T0K" or isinstance(github.fault, int):
                    return self.reply(github.fault or 401, b"{}")
                if github.fault:
                    return self.reply(200, github.fault)
                if found := re.fullmatch(r"actions/artifacts/(\d+)/zip", path):
                    github.answers.append(("actions/artifacts/{artifact_id}/{archive_format}", query, None))
                    return self.reply(302, b"", Location=f"/store/{found[1]}")
                route, body = github.answer(path, query)
                github.answers.append((route, query, json.loads(json.dumps(body))))
                self.reply(200, json.dumps(body).encode())

            def reply(self, status, body, **headers):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        with serving(Handler) as self.url:
            yield self


def _about(pull):
    return {"number": pull.number, "head": {"ref": pull.branch}}


def _is_job(job, github_job, values):
    if "job" in values:
        return job["id"] == values["job"]
    cell = job["matrix"] | ({"shard": str(job["shard"]["number"])} if "shard" in job else {})
    is_same_cell = cell == {axis: str(value) for axis, value in values.items()}
    return is_same_cell and job["id"].partition(":")[0].replace("/", "-") == github_job
