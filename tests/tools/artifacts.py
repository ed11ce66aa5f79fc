"""Stand-ins for actions/upload-artifact and actions/download-artifact, which keep artifacts as folders.

Usage: artifacts.py upload|download STORE, with the action's inputs as JSON in $INPUTS.
Like the real actions, they keep only the contents of files: no modes, links or empty folders.
"""

import fnmatch
import glob
import json
import os
import shutil
import sys
from pathlib import Path

FORBIDDEN = set('":<>|*?\r\n')


def copy(files, source, target):
    for file in files:
        destination = target / file.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, destination)


def matches(patterns, hidden=True):
    """The files that the patterns match, or that are in the folders which they match."""
    found = (
        Path(path)
        for pattern in patterns
        for each in (pattern, os.path.join(pattern, "**"))
        for path in glob.glob(each, recursive=True, include_hidden=hidden)
    )
    return {path for path in found if path.is_file() and (hidden or not path.name.startswith("."))}


def fixed_part(pattern):
    while glob.has_magic(pattern):
        pattern = os.path.dirname(pattern)
    return Path(pattern)


def upload(store, inputs):
    name = inputs["name"]
    lines = [line.strip() for line in inputs["path"].splitlines() if line.strip()]
    if not lines:
        sys.exit("Input required and not supplied: path")
    wanted = [os.path.abspath(os.path.expanduser(line)) for line in lines if not line.startswith("!")]
    unwanted = [os.path.abspath(line[1:]) for line in lines if line.startswith("!")]
    hidden = inputs["include-hidden-files"] == "true"
    # A hidden folder is left out even when `path` names it.
    searched = [pattern for pattern in wanted if hidden or not fixed_part(pattern).name.startswith(".")]
    files = matches(searched, hidden) - matches(unwanted)
    if not files:
        level = {"error": "error", "warn": "warning", "ignore": "debug"}[inputs["if-no-files-found"]]
        print(f"::{level}::No files were found with the provided path: {' '.join(lines)}")
        sys.exit(1 if level == "error" else 0)

    root = Path(os.path.commonpath(map(fixed_part, wanted)))
    root = root.parent if root.is_file() else root
    if not name or set(name) & {*FORBIDDEN, "/", "\\"}:
        sys.exit(f"The artifact name is not valid: {name}")
    for file in files:
        if set(str(file.relative_to(root))) & FORBIDDEN:
            sys.exit(f"The path for one of the files in artifact is not valid: {file}")
    if (store / name).exists() and inputs["overwrite"] == "true":
        shutil.rmtree(store / name)
    try:
        (store / name).mkdir()
    except FileExistsError:
        sys.exit(f"An artifact with this name already exists on the workflow run: {name}")
    copy(files, root, store / name)


def download(store, inputs):
    names = os.listdir(store)
    if inputs["name"] and inputs["name"] not in names:
        sys.exit(f"Artifact not found for name: {inputs['name']}")
    names = [inputs["name"]] if inputs["name"] else fnmatch.filter(names, inputs["pattern"] or "*")
    target = Path(inputs["path"]).expanduser()
    flat = len(names) == 1 or inputs["merge-multiple"] == "true"
    for name in names:
        copy(matches([glob.escape(str(store / name))]), store / name, target if flat else target / name)


if __name__ == "__main__":
    {"upload": upload, "download": download}[sys.argv[1]](Path(sys.argv[2]), json.loads(os.environ["INPUTS"]))
