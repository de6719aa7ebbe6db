"""Times whole PyTorch models under torch.compile(backend="primlet"), beside their peers."""
