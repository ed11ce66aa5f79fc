"""Look at a repository, and write specs to start from."""
