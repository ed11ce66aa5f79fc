extends: [component, hardware]
host: infiniband
