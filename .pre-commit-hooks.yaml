# Both always run: deleting a file can matter to either, and pre-commit never names deleted files.
- id: ci-gen-check
  name: ci-gen --check
  description: Fails if the generated workflows and scripts do not match component_specs/.
  entry: ci-gen --check
  language: python
  pass_filenames: false
  always_run: true
- id: ci-gen-audit
  name: ci-gen audit
  description: Fails if a file belongs to no component, or if the specs hold a likely slip.
  entry: ci-gen audit --tracked
  language: python
  pass_filenames: false
  always_run: true
