"""Catch, on any device, the operations that make the host wait for a GPU and so cannot be captured in a CUDA graph."""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

WAITING_OPERATORS = {"_local_scalar_dense", "item", "nonzero", "is_nonzero", "masked_select", "multinomial", "equal"}
INDEXING_OPERATORS = {"index", "index_put", "index_put_", "_index_put_impl_"}
# On the CPU these never reach the dispatcher.
WAITING_METHODS = {torch.Tensor.tolist, torch.Tensor.numpy}


class HostSyncError(AssertionError):
    pass


class _RefuseOperators(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.overloadpacket.__name__
        if name in WAITING_OPERATORS:
            raise HostSyncError(f"{name} waits for the device")
        if name in INDEXING_OPERATORS and any(index is not None and index.dtype == torch.bool for index in args[1]):
            raise HostSyncError("indexing by a boolean mask waits for the device")
        return func(*args, **(kwargs or {}))


class _RefuseMethods(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in WAITING_METHODS:
            raise HostSyncError(f"{func.__name__} waits for the device")
        return func(*args, **(kwargs or {}))


@contextmanager
def no_host_sync():
    """Raise `HostSyncError` at the first such operation, forward or backward."""
    with _RefuseMethods(), _RefuseOperators():
        yield
