# The three components that are in every build.
extends: cells
paths: [src/components/perf_event/**, src/components/perf_event_uncore/**, src/components/sysdetect/**]
host: intel
