host: cpu
checkout: {fetch-depth: 0}
steps:
  - run: |
      cat <<END
        indented
      END
