# PAPI, for selection only: every cell of every selected suite runs, unless another suite runs it.
version: 1
default-branch: master

ignore:
  # Documentation
  - "**.md"
  - "**/README"
  - "*.txt"
  - "*.html"
  - ChangeLogs/**
  - doc/**
  - man/**
  - src/INSTALL
  - .github/ISSUE_TEMPLATE/**
  # Release tools and another service's CI, which no job runs
  - papi.spec
  - delete_before_release.sh
  - gitlog2changelog.py
  - bitbucket-pipelines.yml
  # What an x86-64 Linux build never reads
  - src/freebsd/**
  - src/libperfnec/**
  - src/Matlab/**
  - src/examples/**
  - src/aix*
  - src/solaris*
  - src/darwin*

hosts:
  cpu: {labels: cpu}
  intel: {labels: [self-hosted, cpu_intel]}
  nvidia: {labels: [self-hosted, gpu_nvidia]}
  nvidia-intel: {labels: [self-hosted, cpu_intel, gpu_nvidia]}
  amd: {labels: [self-hosted, gpu_amd]}
  intel-gpu: {labels: [self-hosted, gpu_intel]}
  infiniband: {labels: [self-hosted, infiniband]}

templates:
  # Four builds. Those without shared-library tools run all tests, and the others one for each component.
  cells:
    matrix: {debug: [yes, no], shlib: [with, without]}
  # A suite on a GPU or InfiniBand host. savings.py adds `split: {host: cpu}` here to model split builds.
  hardware:
    extends: cells
  component:
    extends: cells
    paths: src/components/${{ component }}/**
  # For a component that no host has the hardware or service for. The host must have its SDK or cross compiler.
  compile-only:
    paths: src/components/${{ component }}/**
    host: cpu
    matrix: {debug: [yes, no]}  # shlib changes only how the tools and tests are linked
