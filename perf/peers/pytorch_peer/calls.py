"""What the calls of all operations share."""

from collections.abc import Callable
from typing import Any

import torch

Message = dict[str, Any]
Tensors = dict[str, torch.Tensor]
# A call writes its outputs in place, or returns them by name.
Call = Callable[[], object]
