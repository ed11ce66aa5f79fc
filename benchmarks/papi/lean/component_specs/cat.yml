extends: cells
paths: src/counter_analysis_toolkit/**
host: intel
