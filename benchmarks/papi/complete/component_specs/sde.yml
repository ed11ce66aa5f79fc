# Only this component uses src/sde_lib. The framework's Spack and analysis jobs build it too, so it has its own.
paths: [src/components/sde/**, src/sde_lib/**]
suites:
  tests: {extends: cells, host: intel}
  spack: {host: cpu}
  analysis: {host: cpu}
