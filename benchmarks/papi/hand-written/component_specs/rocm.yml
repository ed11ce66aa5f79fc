extends: component
host: amd
