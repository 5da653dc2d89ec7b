"""A CUDA graph's behaviour on the CPU: it reruns recorded operators on the same memory, and no Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view and torch.Tag.inplace_view not in func.tags and func.namespace == "aten":
            self.calls.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, recorded in self.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


class ReplayerDouble:
    """As `Replayer`: a key's first call runs as written, its second is recorded, and later ones replay that."""

    def __init__(self, enabled):
        self.enabled, self.graphs, self._seen = enabled, {}, set()

    def __call__(self, key, step):
        if key in self.graphs:
            self.graphs[key].replay()
        elif self.enabled and key in self._seen:
            with Recording() as self.graphs[key]:
                step()
        else:
            self._seen.add(key)
            step()
