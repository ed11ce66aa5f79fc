# Seconds, for `ci-select replay --times`. Every host is taken to be as fast as the two cores that these come from.
times:
  # Assumed: what it takes a runner to start a job and check out.
  - {step: overhead, seconds: 10}

  # From the PAPI data set: a build takes 22 to 35 s, all tests 56 s, and the one-test run 0.3 s.
  # Spack and analysis jobs count as one build, and CAT as a component; neither runs on a scarce host.
  - {step: build, seconds: 28.5}
  - {step: test, when: {shlib: without}, seconds: 56}
  - {step: test, when: {shlib: with}, seconds: 0.3}

  # From handover_cost.py, on builds with the infiniband component and without Fortran. It measures packing, zipping,
  # unzipping and unpacking, and assumes 1 Gbit/s and 1 s for each transfer. Statically linked tests make a build big.
  - {step: send, when: {debug: yes, shlib: without}, seconds: 21.9}  # 1,133 MB, 227 MB zipped
  - {step: send, when: {debug: no, shlib: without}, seconds: 17.0}  # 956 MB, 161 MB
  - {step: send, when: {debug: yes, shlib: with}, seconds: 2.1}  # 45 MB, 14 MB
  - {step: send, when: {debug: no, shlib: with}, seconds: 1.7}  # 19 MB, 4 MB
  - {step: receive, when: {debug: yes, shlib: without}, seconds: 5.7}
  - {step: receive, when: {debug: no, shlib: without}, seconds: 6.8}
  - {step: receive, when: {shlib: with}, seconds: 1.2}
