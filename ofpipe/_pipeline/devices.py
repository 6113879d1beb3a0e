"""Checks a `device` argument, and chooses the GPU where the argument names none.

torch is imported only for a GPU, since conversion runs without it.
"""

import threading

from ofpipe._base import checks


class Device:
    """Stands for "cpu" or "cuda:N". A plain "cuda" follows torch's current GPU until `settle`.

    Trainers such as Lightning set a rank's GPU only after the script has built its loaders.
    """

    def __init__(self, device: object) -> None:
        self._name = _checked(device)
        self.is_gpu, self._first_index = self._name != "cpu", 0
        if not self.is_settled:
            import torch

            if torch.cuda.is_initialized():  # else asking would keep a trainer from forking
                self._first_index = torch.cuda.current_device()

    @property
    def is_settled(self) -> bool:
        return self._name != "cuda"

    @property
    def name(self) -> str:
        if self.is_settled:
            return self._name
        import torch

        index = torch.cuda.current_device()
        # Each thread starts on GPU 0, whichever the program has chosen.
        if index == 0 and threading.current_thread() is not threading.main_thread():
            index = self._first_index
        return f"cuda:{index}"

    def settle(self) -> None:
        """Keeps to the GPU that is current now."""
        self._name = self.name


def _checked(device: object) -> str:
    if device == "cpu":
        return "cpu"
    import torch

    try:
        parsed = torch.device(f"cuda:{device}" if isinstance(device, int) else str(device))
    except RuntimeError as error:
        raise ValueError(f"device must be 'cpu' or a CUDA device, not {device!r:.80}") from error
    if checks.choice("the device's type", parsed.type, ["cpu", "cuda"]) == "cpu":
        return "cpu"
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (parsed.index or 0) >= count:
        found = f"torch finds {count or 'no'} CUDA devices"
        raise RuntimeError(f"device={str(parsed)!r:.80} cannot be used: {found}")
    return str(parsed)
