"""The PyTorch back end: large models over batches of streams, on the CPU or on CUDA."""
