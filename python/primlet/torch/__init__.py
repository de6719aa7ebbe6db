"""The backend behind torch.compile(model, backend="primlet")."""

import torch

from primlet.torch._backend import backend
from primlet.torch._report import Report, Row, profile

__all__ = ["Report", "Row", "backend", "profile"]

# An installed package is found through its entry point, but one that only lies on the path is not.
if "primlet" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(backend, name="primlet")
