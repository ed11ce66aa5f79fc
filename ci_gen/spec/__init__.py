"""Read `component_specs/` into a frozen model, or say all that is wrong with it."""
