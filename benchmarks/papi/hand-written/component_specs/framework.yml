paths: ["**", "!src/components/*/**", "!src/counter_analysis_toolkit/**"]
suites:
  nvidia: {extends: cells, host: nvidia-intel}
  amd: {extends: cells, host: amd}
  infiniband: {extends: cells, host: infiniband}
  spack: {host: cpu}
  analysis: {host: cpu}
