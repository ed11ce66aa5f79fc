extends: check
paths: ["**", "!benchmarks/*.py"]  # the docs too: their examples are tested
needs: lint
matrix: {python: [3.11, 3.13]}
steps:
  - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97
    with: {python-version: "${{ matrix.python }}"}
  - name: test
    run: make test
    env: {PYTEST_ADDOPTS: --junitxml=.venv/tests.xml}
    results: {junit: .venv/tests.xml}
