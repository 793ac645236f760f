"""The Numba back end, for the CPU: byte transformers and language models, without PyTorch."""
