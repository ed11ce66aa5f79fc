paths: [src/**, "*.sh", "!src/components/*/**", "!src/counter_analysis_toolkit/**"]
suites:
  cpu: {extends: library, host: cpu, env: {COMPONENTS: net io}}
  nvidia: {extends: library, host: nvidia, gpus: 1, env: {COMPONENTS: cuda net io}, needs: analysis}
  infiniband: {extends: library, host: infiniband, env: {COMPONENTS: infiniband}, needs: analysis}
  package: {host: cpu, artifacts: build/*.tar.gz, steps: [{name: package, run: ./package.sh}]}
  analysis: {host: cpu, steps: [{name: analyse, run: ./analyse.sh}]}
