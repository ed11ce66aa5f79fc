extends: grid
host: cpu
