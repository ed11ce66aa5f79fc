# Built by one job and tested by another, as a suite for scarce hardware would be.
split: {host: cpu, after: build, files: build, relocatable: true}
