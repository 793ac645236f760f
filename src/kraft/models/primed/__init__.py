"""Primed mixing: a context-mixing engine that has already learned from samples."""
