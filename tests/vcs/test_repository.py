import pytest

from ci_gen.adopt.replay.history import from_git
from ci_gen.vcs.files import files_at
from ci_gen.vcs.repository import GitError
from tests.helpers import Repo


def test_a_project_in_a_subfolder_at_a_revision(repo):
    repo.write({"in/specs/é.yml": "old", "in/specs/a.txt": "", "specs/b.yml": ""}).commit()
    repo.write({"in/specs/é.yml": "new"}).commit()
    assert files_at(repo.root / "in", "HEAD~", "specs", (".yml",)) == {"specs/é.yml": b"old"}
    history = from_git(repo.root / "in", "HEAD", "main", None, None, None)
    assert [change.paths for change in history.changes] == [("specs/é.yml",)]


def test_reading_fetches_nothing(repo):
    repo.write({"specs/a.yml": "a"}).commit()
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-qn", "--filter=blob:none", repo.root.as_uri(), "../part")
    with pytest.raises(GitError, match="cannot be read from this clone"):
        files_at(repo.root.parent / "part", "HEAD", "specs", (".yml",))


def test_a_hook_of_another_repository_misleads_nothing(repo, tmp_path, monkeypatch):
    repo.write({"specs/a.yml": "mine"}).commit()
    other = Repo(tmp_path / "other", {"specs/a.yml": "theirs"})
    other.commit()
    monkeypatch.setenv("GIT_DIR", str(other.root / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other.root))
    assert files_at(repo.root, "HEAD", "specs", (".yml",)) == {"specs/a.yml": b"mine"}
