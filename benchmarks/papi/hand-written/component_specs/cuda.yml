extends: component
host: nvidia
