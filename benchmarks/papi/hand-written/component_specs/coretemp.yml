extends: component
host: intel
