"""A small transformer over bytes that was trained on samples, blended with a primed engine."""
