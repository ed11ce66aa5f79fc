"""Turn hand-written workflows into specs, and prove that the specs mean the same.

originals -> calls -> triggers, jobs, scripts -> factor -> convert -> proof, advice
"""
