version: 1
default-branch: main
ignore: ["**.md", .gitignore]

hosts:
  cpu:
    labels: [self-hosted, cpu_intel]
    requires: {commands: gcc}
  nvidia:
    labels: [self-hosted, gpu_nvidia]
    requires: {commands: gcc, gpus: 1}
  infiniband:
    labels: [self-hosted, infiniband]
    requires: {commands: gcc, devices: /dev/infiniband/uverbs0}

templates:
  # Four builds. Those with shared-library tools run one test, and the others run all.
  component:
    timeout-minutes: 20
    silence-minutes: 5
    matrix:
      debug: {yes: --with-debug=yes, no: --with-debug=no}
      shlib: {with: --with-shlib-tools, without: ""}
    steps:
      - name: build
        run: ./build.sh --with-components="$CI_COMPONENT" "${BUILD_FLAGS[@]}"
      - name: is active
        run: build/bin/counters-avail
        active: {names: "${{ component }}", pattern: '^(\S+): active'}
      - &all-tests
        name: all tests
        when: {shlib: without}
        tests: {list: cat build/tests/list, timeout-minutes: 1}  # side by side, each with a verdict of its own
        run: ./test.sh "$CI_TEST"
        results: {passed: PASSED, failed: FAILED, skipped: SKIPPED}
      - &one-test
        name: one test
        when: {shlib: with}
        run: ./test.sh "$(head -n 1 build/tests/list)"
        results: {passed: PASSED, failed: FAILED, skipped: SKIPPED}

  # The same builds, of the components and with the options that `env` names.
  library:
    extends: component
    steps:
      - name: build
        run: ./build.sh --with-components="$COMPONENTS" ${WITH_CAT:+--with-cat} "${BUILD_FLAGS[@]}"
      - *all-tests
      - *one-test
