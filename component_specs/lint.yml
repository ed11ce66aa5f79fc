extends: check
paths: ["**.py", pyproject.toml, Makefile]
steps:
  - name: ruff and mypy
    run: make lint
