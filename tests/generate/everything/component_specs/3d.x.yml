paths: [3d/**, "!3d/old/**"]
suites:
  big: {extends: grid, host: cluster, covers: plain, cpus: 4, memory: 8G, nodes: 2}
  mixed:
    host: gpu
    needs: big
    env: {LICENCE: "${{ secrets.LICENCE }}"}
    matrix: {python: [3.9, 3.10]}
    github: {permissions: {checks: write}}
    steps:
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97
        when: {python: 3.10}
        with: {python-version: "${{ matrix.python }}"}
      - {run: ./probe, active: {names: "${{ component }}", pattern: '(\S+) on', after: Active}}
      - {run: ./upload, env: {KEY: "${{ secrets.UPLOAD_KEY }}"}}
      - {run: ./kernel, sanitize: [memcheck], sanitizer-options: {memcheck: --leak-check full}, always: true}
  bench:
    host: cpu
    manual: true
    advisory: true
    steps: {run: ./bench, benchmark: {revision: base, runs: 3, options: --min-effect 10}}
  versions:
    events: [push]
    github:
      runs-on: ubuntu-latest
      outputs: {list: "${{ steps.list.outputs.list }}"}
      steps: [{id: list, run: 'echo "list=[1]" >> "$GITHUB_OUTPUT"'}]
  windows:
    needs: versions
    matrix: {os: [windows-latest], fast: [true, false]}
    github:
      if: github.event_name == 'push' || github.event_name == 'schedule'
      runs-on: ${{ matrix.os }}
      steps: [{if: matrix.fast, run: dir, shell: cmd, env: {LIST: "${{ needs.versions.outputs.list }}"}}]
