import numpy as np
import pytest
from support import assert_product, assert_transform, random

import kernsmith as ks

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    return request.getfixturevalue("cuda").id if request.param == "cuda" else "cpu"


def test_lazy_bits_are_honoured(place):
    x = random((12, 12), "complex64")
    tensor = torch.tensor(x, device=place)
    assert tensor.conj().is_conj()
    assert tensor.conj().imag.is_neg()
    assert_transform(ks.fft.fft(tensor.conj()).cpu().numpy(), x.conj())
    assert_product(ks.blas.gemm(tensor.conj(), tensor.mH, transa="C").cpu().numpy(), x.T, x.conj().T)
    assert np.array_equal(ks.transpose(tensor.conj().imag).cpu().numpy(), -x.imag.T)
    assert np.array_equal(ks.asarray(tensor.conj()).numpy(), x.conj())
    ks.copy(tensor, out=tensor.conj())
    assert np.array_equal(tensor.cpu().numpy(), x.conj())


def test_a_tensor_that_needs_a_gradient(place):
    tensor = torch.ones(3, 3, device=place, requires_grad=True)
    with torch.no_grad():
        assert (ks.matmul(tensor, tensor) == 3).all()
    with pytest.raises(RuntimeError, match="gradient"):
        ks.matmul(tensor, tensor)


def test_a_write_bumps_the_version(place):
    source, out = torch.ones(4, device=place), torch.zeros(4, device=place)
    ks.copy(source, out)
    assert (source._version, out._version) == (0, 1)
    if place != "cpu":
        ks.copy(source, ks.asarray(out))
        assert out._version == 2
    with torch.inference_mode():
        assert (ks.copy(source, torch.zeros(4, device=place)) == 1).all()


def test_bfloat16(place):
    tensor = torch.arange(12, device=place).reshape(3, 4).bfloat16()
    assert torch.equal(ks.matmul(tensor, tensor.T), (tensor.float() @ tensor.float().T).bfloat16())


def test_an_expanded_output_and_other_devices_are_refused(place):
    with pytest.raises(ValueError, match="overlaps itself"):
        ks.copy(torch.ones(3, 3, device=place), torch.ones(3, device=place).expand(3, 3))
    with pytest.raises(ks.DeviceError, match="meta"):
        ks.copy(torch.ones(3, device="meta"))
