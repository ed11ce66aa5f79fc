extends: [component, hardware]
host: intel-gpu
