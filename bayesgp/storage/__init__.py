"""Saved fits. docs/file-format.md describes the layout."""
