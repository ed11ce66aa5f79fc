extends: library
paths: src/counter_analysis_toolkit/**
host: cpu
env: {COMPONENTS: net io, WITH_CAT: yes}
