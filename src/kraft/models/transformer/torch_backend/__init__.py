"""The PyTorch back end, for CUDA. The tests also run it on the CPU, to compare the two."""
