"""Reversible transforms, from bytes to the streams that models predict well, and back."""
