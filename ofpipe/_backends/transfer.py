"""Copies to a GPU and waits for it, without keeping a core busy."""

import torch


def sent(values: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """Returns the tensor on the device, without waiting for the work that is queued there.

    A copy from memory that is not pinned would spin until that work has ended.
    """
    if torch.device(device).type != "cuda":
        return values.to(device)
    return (values.pin_memory() if values.is_cpu else values).to(device, non_blocking=True)


def sleep_until_done(stream: torch.cuda.Stream) -> None:
    """Waits for the stream. Its own `synchronize` would spin on a core that others need."""
    stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
