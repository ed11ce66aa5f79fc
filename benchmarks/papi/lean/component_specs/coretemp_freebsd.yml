extends: compile-only
