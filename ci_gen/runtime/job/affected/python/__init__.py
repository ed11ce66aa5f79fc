"""Which of pytest's test files a change reaches, found by following names through the source. Nothing is imported."""

from __future__ import annotations

import gc
import hashlib
import posixpath
from collections.abc import Callable, Sequence

from .. import Reach
from .collect import test_files
from .tree import LINK, TEST_FILE, Cache, File, Tree, in_memory, on_disk

__all__ = ["Cache", "Tree", "reach", "reach_in", "test_files"]

Before = Callable[[str], "bytes | None"]  # a changed file's content at the base


def reach(
    root: str,
    changed: Sequence[str],
    tests: Sequence[str],
    before: Before,
    cache_folder: str | None,
    arguments: Sequence[str] = (),
) -> Reach:
    """For the files on disk. `arguments` are pytest's, which may name plugins."""
    cache = Cache(cache_folder)
    try:
        found = reach_in(on_disk(root), changed, tests, before, cache, arguments)
    except OSError as error:
        return Reach(everything=f"{error.filename} cannot be read: {error.strerror}")
    cache.save()
    return found


def reach_in(
    tree: Tree,
    changed: Sequence[str],
    tests: Sequence[str],
    before: Before,
    cache: Cache,
    arguments: Sequence[str] = (),
) -> Reach:
    """For any tree. One cache can serve many trees, and is the caller's to save."""
    for path in changed:
        if not path.endswith(".py") and path not in tests:
            return Reach(everything=f"{path} changed, and is not Python source")
        if path.endswith(".py") and path not in tree and not TEST_FILE.search(path):
            return Reach(everything=f"{path} was deleted")
        if path in tree and tree[path][0].startswith(LINK):
            return Reach(everything=f"{path} changed, and is a link")
    contents = {path: before(path) for path in sorted(changed) if path.endswith(".py")}
    old = {path: None if content is None else in_memory(content) for path, content in contents.items()}
    tree, old = _through_links(tree, old)

    ids = [f"{path} {file[0]}" for path, file in tree.items()]
    old_ids = [f"{path} {file and file[0]}" for path, file in old.items()]
    question = repr(["\0".join(part) for part in (ids, old_ids, tests, arguments)])
    key = hashlib.sha256(question.encode()).hexdigest()
    return Reach(*cache.answers.get(key, lambda: _analyse(tree, old, tests, cache, arguments)))


def _through_links(tree: Tree, old: dict[str, File | None]) -> tuple[Tree, dict[str, File | None]]:
    """A file that a link leads to is in the tree under both names."""
    links = {path: file[0][len(LINK) :] for path, file in tree.items() if file[0].startswith(LINK)}
    if not links:
        return tree, old
    files = {path: file for path, file in tree.items() if path not in links}
    for link, target in links.items():
        for path in tree:
            if path not in links and posixpath.join(path, "").startswith(posixpath.join(target, "")):
                files[link + path[len(target) :]] = tree[path]
                if path in old:
                    old[link + path[len(target) :]] = old[path]
    return files, old


def _analyse(
    tree: Tree, old: dict[str, File | None], tests: Sequence[str], cache: Cache, arguments: Sequence[str]
) -> tuple[str, dict[str, tuple[str, ...]], dict[str, str]]:
    from .change import Analysis
    from .sources import Everything

    analysis = Analysis(tree, old, tests, cache.files)
    gc.disable()  # it would take longer than the analysis, over objects that all stay in use
    try:
        found = analysis.run(arguments)
    except Everything as error:
        return str(error), {}, {}
    except RecursionError:
        return "the source is nested too deeply to follow", {}, {}
    finally:
        vars(analysis).clear()  # breaks its cycles, which frees it more quickly than a collection
        gc.enable()
    return "", dict(found.chains), dict(found.always)
