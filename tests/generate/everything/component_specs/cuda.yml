extends: grid
host: gpu
gpus: 2
needs: lint
depends-on: plain
artifacts: [logs]
silence-minutes: 3
split: {host: cpu, after: build, files: [build], relocatable: true}
tiers: {pull_request: {changed: reduced, dependency: smoke}, push: pairwise, labels: {more: full}}
subsets: {smoke: {cc: clang}}
