import pytest
import torch
from host_sync import HostSyncError, no_host_sync

WAITS = {
    "item": lambda x: x.sum().item(),
    "float": lambda x: float(x[0]),
    "branch": lambda x: bool((x > 0).any()),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: x.numpy(),
    "equal": lambda x: x.equal(x),
    "nonzero": lambda x: x.nonzero(),
    "is_nonzero": lambda x: x[0].is_nonzero(),
    "masked_select": lambda x: x.masked_select(x > 1),
    "mask_read": lambda x: x[x > 1],
    "mask_read_on_second_axis": lambda x: x[None][:, x > 1],
    "mask_write": lambda x: x.__setitem__(x > 1, x[:2].clone()),
    "multinomial": lambda x: x.multinomial(1),
}


@pytest.mark.parametrize("name", WAITS)
def test_the_guard_refuses(name):
    values = torch.tensor([1.0, 2.0, 3.0])
    with pytest.raises(HostSyncError), no_host_sync():
        WAITS[name](values)


def test_the_guard_watches_the_backward_pass():
    values = torch.ones(3, requires_grad=True)
    total = values[torch.tensor([True, False, True])].sum()
    with pytest.raises(HostSyncError), no_host_sync():
        total.backward()


def test_the_guard_allows_work_of_fixed_shape():
    values = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    with no_host_sync():
        values.where(values > 1, 0)[torch.arange(2)].sum().backward()
    assert values.grad.tolist() == [0, 1, 0]
