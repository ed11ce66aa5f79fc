"""The job's copy is the user's tree, and git says the same of both."""

import os
import random
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from ci_gen.run import archive as packing
from ci_gen.run import tree
from ci_gen.runtime.core.console import UserError
from tests.helpers import Repo
from tests.job.jobs import wait_for

FILES = {"a/one": "one\n", "a/two": "two\n", "b/deep/three": "three $Id$\n", "top": "top\n"}
UPPER = "git config filter.up.smudge 'tr a-z A-Z'; git config filter.up.clean 'tr A-Z a-z'"
AFRESH = "git add -A; git commit -qm more --allow-empty; rm -r a b top; git checkout -q ."
SUBMODULE = "git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ../sub ext; git commit -qm sub"
NOT_ABOUT_FILES = re.compile("$|Your branch|HEAD detached|Not currently on|You are in a sparse")
STATES = {
    "tagged": "git tag -am v1 v1; git commit -qm x --allow-empty",
    "clean": "true",
    "edits": "echo x >a/one; git add a; echo y >a/one; rm top; echo z >new; chmod +x a/two; git mv b c",
    "same size and time": "git update-index --refresh; touch -r a/one a/two; mv a/two a/one",
    "a folder for a file": "rm top; mkdir top; echo x >top/x; rm -r a; echo x >a",
    "a link for a folder": "mv b c; ln -s c b",
    "skip-worktree": "git update-index --skip-worktree top; echo mine >top",
    "assume-unchanged": "git update-index --assume-unchanged top a/one; echo mine >top; rm a/one",
    "intent to add": "echo x >new; git add -N new",
    "filter": f"{UPPER}; echo 'a/* filter=up' >.gitattributes; {AFRESH}",
    "autocrlf": f"git config core.autocrlf true; {AFRESH}",
    "ident": f"echo '* ident' >.git/info/attributes; {AFRESH}",
    "file mode": "git config core.fileMode false; chmod +x top",
    "exclude": "echo '*.o' >.git/info/exclude; touch x.o",
    "split index": "git update-index --split-index --index-version 4; echo x >top; git add top",
    "merge": "git switch -qc x; echo x >top; git rm -q a/one; git commit -qam x; git switch -q main;"
    "echo y | tee top >a/one; git commit -qam y; ! git merge x",
    "detached": "git switch -q --detach",
    "no commit": "rm -rf .git; git init -q; git add a",
    "odd names": r"touch -- $'caf\xe9' é $'a\nb' '-C' 'a\b' '*' ':x'; git add -A; git commit -qm x; touch $'\xff'",
    "linked work tree": "mv $PWD ../main; git -C ../main worktree add -q $PWD; cd $PWD; echo x >top; git add top",
    "work tree of a bare repository": "git clone -q --bare . ../bare; rm -rf $PWD; cd ..;"
    "git -C bare worktree add -q ../repo main; cd repo; echo x >top",
    "separate git folder": "git init -q --separate-git-dir ../elsewhere; echo x >top",
    "sha256": "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm x",
    "stale index": "touch top a/one",
    "sparse, with all present": "git sparse-checkout set --sparse-index a b; echo x >top",
    "shallow": "git commit -qm x --allow-empty; mv $PWD ../full; cd ..; git clone -q --depth 1 file://$PWD/full repo;"
    "cd repo; echo x >top; git add top",
    "submodule": SUBMODULE,
    "submodule moved on": f"{SUBMODULE}; git -C ext commit -qm x --allow-empty; echo x >ext/top",
    "submodule not checked out": f"{SUBMODULE}; git submodule -q deinit ext",
    "submodule deleted": f"{SUBMODULE}; rm -rf ext",
    "nested repository": "git init -q inner; echo x >inner/x",
}


@pytest.fixture
def project(repo):
    """Its files are older than its index, as they are in a checkout of any age."""
    repo.write(FILES)
    for name in FILES:
        os.utime(repo.root / name, (1e9, 1e9))
    repo.commit()
    return repo


def shell(repo, script):
    repo.run("bash", "-ec", script)


def job_copy(repo, head=None):
    work = repo.root.parent / "work"
    tree.remove(work)
    root = tree.snapshot(repo.root, work / "snapshot", head, work)
    subprocess.run(tree.copy_command(work / "snapshot", work / "job"), check=True)
    return Repo(work / "job" / root.relative_to(work / "snapshot"))


def contents(repo):
    paths = {path.relative_to(repo.root): path for path in repo.root.rglob("*") if path.is_file()}
    mine = {name: path for name, path in paths.items() if ".git" not in name.parts and name.suffix != ".o"}
    return {str(name): (path.read_bytes(), path.stat().st_mode) for name, path in mine.items()}


def git_says(repo):
    """The plumbing goes first, as the others refresh the index."""
    commands = ["diff-index --quiet HEAD", "diff --exit-code", "describe --dirty --always", "status", "log --oneline"]
    answers = [repo.run("git", *command.split(), status=None) for command in commands]
    lines = [[line for line in done.stdout.splitlines() if not NOT_ABOUT_FILES.match(line)] for done in answers]
    return [done.returncode for done in answers], lines


@pytest.mark.parametrize("state", STATES)
def test_the_copy_is_the_checkout(project, state):
    shell(project, STATES[state])
    copy = job_copy(project)
    assert contents(copy) == contents(project)
    assert git_says(copy) == git_says(project)


@pytest.mark.parametrize("seed", range(5))
def test_any_mix_of_edits(project, seed):
    rng = random.Random(seed)
    edits = ["echo $RANDOM >{}", "rm {}", "git add {}", "git add -N {}", "git rm --cached {}", "chmod +x {}"]
    edits += ["git update-index --assume-unchanged {}", "git commit -qm x {}", "ln -sf top {}"]
    script = [rng.choice(edits).format(rng.choice([*FILES, "new"])) for _ in range(12)]
    project.run("bash", "-c", "\n".join(script), status=None)
    copy = job_copy(project)
    assert (contents(copy), git_says(copy)) == (contents(project), git_says(project)), script


@pytest.mark.parametrize("state", ["clean", "filter", "autocrlf", "ident", "submodule"])
def test_a_commit_is_checked_out_as_the_user_would_get_it(project, state):
    shell(project, STATES[state])
    expected = contents(project)
    copy = job_copy(project.write({"top": "edited", "new": ""}), project.git("rev-parse", "HEAD"))
    assert contents(copy) == expected
    assert git_says(copy)[0] == [0] * 5
    copy.write({"a/one": copy.read("a/one").swapcase().replace("e", "x").replace("E", "X")})
    assert copy.git("status", "--short") == "M a/one"


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_large_file_storage(project):
    shell(project, "git lfs install --local; git lfs track '*.bin'; echo old >x.bin")
    old = project.commit()
    project.write({"x.bin": "new\n"}).commit()
    shell(project, "GIT_LFS_SKIP_SMUDGE=1 git clone -q file://$PWD ../clone; cd ../clone; git lfs install --local")
    clone = Repo(project.root.parent / "clone")
    for source, head, expected in [(project, None, "new\n"), (project, old, "old\n"), (clone, old, "old\n")]:
        copy = job_copy(source, head)
        assert (copy.read("x.bin"), git_says(copy)[0], copy.git("status", "--short")) == (expected, [0] * 5, "")
    tree.remove(project.root)
    with pytest.raises(UserError, match="could not be copied"):
        job_copy(clone, old)


@pytest.mark.parametrize("clone", ["", "--filter=blob:none", "--filter=tree:0", "--filter=blob:none --depth=1"])
@pytest.mark.parametrize("sparse", ["a", "--sparse-index a", "--no-cone /a/one"])
def test_a_sparse_or_partial_clone_gets_every_file(project, clone, sparse):
    project.git("config", "uploadpack.allowFilter", "true")
    shell(project, f"git clone -q --sparse {clone} file://$PWD ../part; git -C ../part sparse-checkout set {sparse}")
    part = Repo(project.root.parent / "part")
    copy = job_copy(part, part.git("rev-parse", "HEAD"))
    assert contents(copy) == contents(project)
    copy = job_copy(part)
    assert (contents(copy), git_says(copy)[0], copy.git("remote")) == (contents(project), [0] * 5, "")
    copy = job_copy(part.write({"a/one": "edited", "b/deep/three": "outside"}))
    assert copy.git("status", "--short") == part.git("status", "--short") != ""


@pytest.mark.parametrize("head", [None, "HEAD"])
@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_files_that_cannot_be_fetched_are_a_refusal(project, kind, head):
    project.git("config", "uploadpack.allowFilter", "true")
    shell(project, f"git clone -q --sparse --filter={kind} file://$PWD ../part; rm -rf .git")
    part = Repo(project.root.parent / "part")
    with pytest.raises(UserError, match="could not be copied"):
        job_copy(part, head and part.git("rev-parse", head))


def test_a_commit_needs_its_submodules(project):
    shell(project, SUBMODULE)
    with_submodule = project.git("rev-parse", "HEAD")
    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},ext")
    project.git("commit", "-qm", "elsewhere")
    with pytest.raises(UserError, match="lacks the commit 1111"):
        job_copy(project, project.git("rev-parse", "HEAD"))
    shell(project, "git reset -q --hard HEAD~2; rm -rf ext")
    with pytest.raises(UserError, match="submodule ext is not here"):
        job_copy(project, with_submodule)


@pytest.mark.parametrize("rule", ["inner/", "inner/*", "*"])
def test_a_project_that_its_repository_ignores(project, rule):
    inner = Repo(project.write({".gitignore": rule}).root / "inner", {"t/test.sh": "exit 1"}).specs()
    work = project.root.parent / "work"
    assert contents(Repo(tree.snapshot(inner.root, work / "copy", None, work))) == contents(inner)
    with pytest.raises(UserError, match="ignores this project"):
        tree.snapshot(inner.root, work / "other", project.git("rev-parse", "HEAD"), work)


@pytest.mark.parametrize("head", [None, "HEAD"])
def test_a_tracked_link_leads_into_the_copy_and_is_no_change(project, head):
    (project.root / "link").symlink_to(project.root / "a")
    commit = project.commit()
    copy = job_copy(project, head and commit)
    assert ((copy.root / "link").resolve(), git_says(copy)[0]) == (copy.root / "a", [0] * 5)


@pytest.mark.parametrize("head", [False, True])
def test_a_relative_link_that_leaves_the_checkout_keeps_its_meaning(project, head):
    shell(project, SUBMODULE)
    shell(project, "mkdir ../data; ln -s ../../data a/out; ln -s ../${PWD##*/}/b back; ln -s ../a ext/up")
    shell(project, "git -C ext add up; git -C ext commit -qm link")
    commit = project.commit()
    copy = job_copy(project, head and commit)
    reached = [(copy.root / name).resolve() for name in ("a/out", "back", "ext/up")]
    assert reached == [project.root.parent / "data", copy.root / "b", copy.root / "a"]
    assert copy.git("status", "--porcelain") == ""


def snapshot_in(project, status=0, **env):
    code = "import sys, pathlib; from ci_gen.run import tree; from ci_gen.runtime.core.console import UserError\n"
    code += "try: tree.snapshot(pathlib.Path.cwd(), pathlib.Path('../copy'), None, pathlib.Path('../copy'))\n"
    code += "except UserError as error: sys.exit(str(error))"
    return project.run(sys.executable, "-c", code, env=env, status=status).stderr


def test_a_locale_that_is_not_utf8_and_a_hook(project):
    shell(project, STATES["odd names"])
    index = project.root / ".git/index"
    before = index.read_bytes()
    snapshot_in(project, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0, GIT_DIR=index.parent, GIT_INDEX_FILE=index)
    assert (contents(Repo(project.root.parent / "copy")), index.read_bytes()) == (contents(project), before)


def test_no_git(project, tmp_path):
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "tar"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    assert "git is not on PATH" in snapshot_in(project, status=1, PATH=tmp_path / "bin")
    shutil.rmtree(project.root / ".git")
    snapshot_in(project, PATH=tmp_path / "bin")
    assert contents(Repo(tmp_path / "copy")) == contents(project)


def test_a_parcel_stands_alone_and_is_clean(project, tmp_path):
    packing.pack(job_copy(project).root, tmp_path / "parcel.tar", whole_history=True)
    expected = git_says(project)
    tree.remove(project.root)
    with tarfile.open(tmp_path / "parcel.tar") as archive:
        archive.extractall(tmp_path / "node", filter="tar")
    assert git_says(Repo(tmp_path / "node")) == expected


@pytest.mark.parametrize("remove", [tree.remove, tree.discard])
def test_removal_follows_no_link(project, tmp_path, remove):
    doomed = Repo(tmp_path / "work/tree", {"closed/file": ""}).root
    (doomed / "link").symlink_to(project.root)
    (doomed / "closed").chmod(0)
    remove(doomed)
    assert not doomed.exists()
    wait_for(lambda: not any(doomed.parent.iterdir()))
    assert contents(project).keys() == FILES.keys()
