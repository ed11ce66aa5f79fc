paths:
  - src/**
  - "!src/components/*/**"
  - "!src/counter_analysis_toolkit/**"
  - "!src/sde_lib/**"
  - src/components/perfctr*/**  # the library's former back end, which one pull request removed
  - .github/**
  - .gitattributes
suites:
  # It builds 18 components, but only those that it checks to be active count as tested: not rapl or infiniband.
  nvidia:
    extends: hardware
    host: nvidia-intel
    covers:
      [cuda, nvml, powercap, net, appio, io, stealtime, coretemp, lmsensors, sde/tests, perf_event,
       lustre, mx, powercap_ppc, sensors_ppc]  # the last four are compile-only
  amd: {extends: hardware, host: amd, covers: [rocp_sdk, amd_smi]}
  infiniband: {extends: hardware, host: infiniband, covers: infiniband}
  spack: {host: cpu, covers: sde/spack}
  analysis: {host: cpu, covers: sde/analysis}
