"""The Numba back end: small models, one position of one stream at a time, without PyTorch."""
