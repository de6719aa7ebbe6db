"""The backend behind torch.compile(model, backend="primlet")."""

from primlet.torch._backend import backend
from primlet.torch._report import Report, Row, profile

__all__ = ["Report", "Row", "backend", "profile"]
