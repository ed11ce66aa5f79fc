"""Turn hand-written workflows into specs, and prove that the specs mean the same.

originals -> triggers, jobs, scripts -> factor -> convert -> proof
"""
