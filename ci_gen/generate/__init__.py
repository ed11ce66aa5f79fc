"""Turn the model into files. The only package that knows workflow YAML."""
