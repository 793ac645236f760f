"""Transformers whose predictions are the same, bit for bit, on every machine."""
