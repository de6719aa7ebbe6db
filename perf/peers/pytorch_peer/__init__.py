"""PyTorch as a peer of primlet-perf, which holds these files and runs them in a process of their own."""
