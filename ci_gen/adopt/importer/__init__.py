"""Turn hand-written workflows into specs, and prove that the specs mean the same.

originals                       read the workflows
calls, systems, composites      put called jobs, a job's halves and an action's steps in place
triggers, scope                 when each workflow runs, and whether it belongs
jobs, scripts                   a job as a suite, and its steps as a script's
factor, convert                 templates, and the text of the specs
proof, advice, report           check the result, and tell of it
"""
