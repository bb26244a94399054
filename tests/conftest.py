"""The suite runs on the device that KERNSMITH_DEVICE names. KERNSMITH_THOROUGH=1 runs the long forms too."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from support import KINDS, THOROUGH, make_kind

import kernsmith as ks
from kernsmith.plans import forget_bindings

# kernsmith's CPU kernels turn Intel's vectoriser off, but the tests run GPU kernels there too, and it
# miscompiles some that keep values across barriers. PoCL and Oclgrind run those right.
os.environ["CL_CONFIG_USE_VECTORIZER"] = "False"
os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"  # or PoCL compiles each kernel twice

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.getenv("KERNSMITH_EXAMPLES", 100 if THOROUGH else 25)),
    phases=[Phase.explicit, Phase.generate],  # each step of shrinking would compile a kernel
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["KERNSMITH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["KERNSMITH_DATABASE"] = str(tmp_path_factory.mktemp("data") / "absent.sqlite")


@pytest.fixture
def database(tmp_path, monkeypatch):
    """A tuning database of the test's own."""
    monkeypatch.setenv("KERNSMITH_DATABASE", str(path := tmp_path / "tuning.sqlite"))
    forget_bindings()
    yield path
    forget_bindings()


@pytest.fixture(scope="session")
def device():
    return ks.empty(0, "float32").device


@pytest.fixture(params=["native", "small"])
def any_limits(request, device):
    """The device as it is, and as a small GPU: 256 work-items, 16 KB of local memory and no fp64."""
    small = device.restricted(
        max_threads=256, shared_bytes=16384, fp64=False, simd_bytes=0, architecture="generic"
    )
    with ks.device(device if request.param == "native" else small) as chosen:
        yield chosen


@pytest.fixture(params=KINDS)
def kind(request, device):
    return make_kind(request.param, device)


@pytest.fixture
def cuda(device):
    if device.limits.backend != "cuda":
        pytest.skip("needs a CUDA device")
    return device


@pytest.fixture
def opencl(device):
    if device.limits.backend != "opencl":
        pytest.skip("needs an OpenCL device")
    return device
