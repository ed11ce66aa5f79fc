host: nvidia
gpus: 1
