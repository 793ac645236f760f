"""Deflate streams as their content and a small record, from which the same bits are rebuilt."""
