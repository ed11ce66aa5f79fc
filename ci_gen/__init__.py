"""Component specs in, GitHub Actions workflows out."""
