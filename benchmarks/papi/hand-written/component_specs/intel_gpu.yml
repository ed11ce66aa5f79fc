extends: component
host: intel-gpu
