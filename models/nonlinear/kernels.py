"""Compiler options for the learners' inner loops."""

from typing import Any

# For a kernel that allocates nothing. Without reference counting, passing arrays between kernels is free.
IN_PLACE: dict[str, Any] = {"cache": True, "error_model": "numpy", "_nrt": False}
