# Runs only when asked for: `ci-run bench`, the label ci:bench, or a manual run.
manual: true
host: cpu
steps:
  - name: build
    run: ./build.sh --with-components="net io"
  - name: compare
    run: build/bin/counters-bench > "$CI_BENCH_DIR/counters.json"
    benchmark: {revision: base, runs: 6}
