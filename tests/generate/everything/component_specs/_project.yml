# A project that uses every key, for the validators.
version: 1
default-branch: main
ignore: ["**.md"]
unclaimed: everything
schedule: "0 3 * * 0"
label-prefix: "run's/"
select-on: [self-hosted, small]
on:
  push: {branches: [main, "release/**"], tags: ["v*"]}
actions:
  download-artifact: "actions/download-artifact@1111111111111111111111111111111111111111 # v9"
hosts:
  cpu: {labels: [self-hosted, cpu], ccache: true}
  gpu:
    labels: [self-hosted, "12.10"]
    modules: cuda/12.8
    setup: module use /opt/modules
    env: {PRICE: "$5 ~ 'each'"}
    gpu-vendor: nvidia
    known-failures: flaky
    requires: {devices: /dev/nvidia0, commands: nvcc, gpus: 1}
    github:
      container: {image: "cuda@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  cluster:
    labels: login
    scheduler: slurm
    slurm: {partition: gpu, constraint: a100, account: ci}
    htcondor: {requirements: HasGpu}
    scheduler-options: --qos=low
templates:
  grid:
    paths: "${{ component }}/**"
    matrix:
      debug: {yes: "-g -Wl,-z,now", no: ["-DNAME=a b"]}
      cc: [gcc, clang]
      exclude: {debug: no, cc: clang}
      include: {cc: gcc, extra: {level: 1}}
    steps:
      - {name: build, run: 'make "${BUILD_FLAGS[@]}"', working-directory: src, env: {A: b}}
      - name: test
        run: make test
        timeout-minutes: 0.5
        results: {passed: ok, failed: "not ok", skipped: skip, junit: "*.xml", tap: true}
