# PAPI's 19 hand-written workflows, restated for selection only: their path filters, labels and matrices.
version: 1
default-branch: master
workflows: standalone
on: {push: false, merge_group: false}

hosts:
  cpu: {labels: cpu}
  intel: {labels: [self-hosted, cpu_intel]}
  nvidia: {labels: [self-hosted, gpu_nvidia]}
  nvidia-intel: {labels: [self-hosted, cpu_intel, gpu_nvidia]}
  amd: {labels: [self-hosted, gpu_amd]}
  intel-gpu: {labels: [self-hosted, gpu_intel]}
  infiniband: {labels: [self-hosted, infiniband]}

templates:
  cells:
    matrix: {debug: [yes, no], shlib: [with, without]}
  component:
    extends: cells
    paths: src/components/${{ component }}/**
