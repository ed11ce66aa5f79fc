# Every folder is a component, so a new one cannot be forgotten. A file with its name overrides this one.
for-each: src/components/*
extends: component
host: cpu
