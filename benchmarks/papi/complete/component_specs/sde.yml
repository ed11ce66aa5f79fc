extends: component
paths: [src/components/sde/**, src/sde_lib/**]
host: intel
