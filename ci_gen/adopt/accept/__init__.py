"""Turn a run's failed tests into known failures."""
