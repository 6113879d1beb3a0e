"""The namespace torch.ops.ofpipe, for work that a compiler must run as it is."""

from collections.abc import Callable
from typing import Any

import torch

# Not torch.library.custom_op, whose first call spends seconds on importing the compiler.
LIBRARY = torch.library.Library("ofpipe", "FRAGMENT")


def define(name: str, kernel: Callable[..., Any], shape: Callable[..., Any]) -> Any:
    """An operator with the annotations of `kernel`. `shape` stands in for it without data.

    Exported programs store its name and signature, so those must never change.
    """
    LIBRARY.define(name + torch.library.infer_schema(kernel, mutates_args=()))
    LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(f"ofpipe::{name}", shape, lib=LIBRARY)
    return getattr(torch.ops.ofpipe, name).default
