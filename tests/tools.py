"""Fixtures for outside tools."""
