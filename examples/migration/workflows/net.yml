name: net
on:
  pull_request:
    paths: [src/net/**, test.sh]
jobs:
  test:
    runs-on: [self-hosted, infiniband]
    timeout-minutes: 10
    strategy:
      matrix:
        opt: [O0, O2]
    steps:
      - uses: actions/checkout@v4
      - name: test
        run: ./test.sh net -${{ matrix.opt }}
