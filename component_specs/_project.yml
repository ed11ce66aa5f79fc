version: 1
default-branch: main
ignore: [CHANGELOG.md]
hosts:
  linux: {labels: ubuntu-latest}
templates:
  check:
    host: linux
    timeout-minutes: 30
    silence-minutes: 10
