name: clock
on:
  pull_request:
    paths: [src/clock/**, test.sh]
jobs:
  test:
    runs-on: [self-hosted, cpu]
    timeout-minutes: 10
    strategy:
      matrix:
        opt: [O0, O2]
    steps:
      - uses: actions/checkout@v4
      - name: test
        run: ./test.sh clock -${{ matrix.opt }}
