extends: [component, hardware]
host: nvidia
