extends: [component, hardware]
host: amd
