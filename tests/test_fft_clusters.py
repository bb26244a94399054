"""Kernels for thread-block clusters, where there is no Hopper: one work-group plays the whole cluster."""

from dataclasses import replace

import pytest
from drawn import check_fft, check_filter
from hypothesis import given
from hypothesis import strategies as st
from support import assert_transform, random

import kernsmith as ks
from kernsmith.bench import Spec
from kernsmith.codegen import Step, step
from kernsmith.codegen.dialects import OpenCL
from kernsmith.core.limits import Limits
from kernsmith.explain.targets import absent
from kernsmith.kernels.fft import stages
from kernsmith.runtime.opencl.context import OpenCLContext

SHARE = 8192
"""Bytes of local memory for each group of a cluster."""


class Played(OpenCL):
    def __init__(self, limits, played):
        super().__init__(limits)
        self.cluster, self.own_rank = played.cluster, f"(int)(get_local_id(0) / {played.threads})"
        self.thread = f"get_local_id(0) % {played.threads}"
        self.group = f"get_group_id(0) * {played.cluster} + {self.own_rank}"

    def header(self, name, threads, residents, cluster):
        return super().header(name, threads * cluster, residents, 1)

    def shared(self, nbytes):
        whole = super().shared(SHARE * self.cluster).replace("shared", "all")
        return f"{whole} __local char* shared = all + {self.own_rank} * {SHARE};"

    def meet(self, ordering):
        return self.barriers["global"]

    def remote(self, pointer, rank):
        return f"((__local char*){pointer} + ({rank} - {self.own_rank}) * {SHARE})"


@pytest.fixture
def clustered(opencl, monkeypatch):
    source, launcher = Step.source, OpenCLContext._launcher

    def played_source(self, limits):
        monkeypatch.setattr(step, "dialect_for", lambda limits: Played(limits, self))
        return source(self, limits)

    def played_launcher(self, played, *rest):
        whole = replace(
            played, groups=played.groups // played.cluster, threads=played.threads * played.cluster
        )
        return launcher(self, whole, *rest)

    monkeypatch.setattr(Limits, "cluster", 4)
    monkeypatch.setattr(Step, "source", played_source)
    monkeypatch.setattr(OpenCLContext, "_launcher", played_launcher)
    monkeypatch.setattr("kernsmith.runtime.base.ThreadPoolExecutor.map", lambda pool, *each: map(*each))
    small = opencl.restricted(max_threads=64, shared_bytes=SHARE, simd_bytes=0, architecture="clustered")
    with ks.device(small) as chosen:
        yield chosen


@pytest.mark.parametrize("names", ["fft ifft", "rfft irfft", "fftn rfftn irfftn", "filter"])
@given(data=st.data())
def test_any_layout_and_config(clustered, names, data):
    if names == "filter":
        check_filter(data.draw, clustered, longest=2000)
    else:
        check_fft(data.draw, clustered, longest=2000, names=names.split())


def test_a_transform_too_long_for_one_group_takes_one_pass(clustered):
    x = random((3, 3000), "complex64")
    plan = ks.plan(ks.fft.fft, x, config={"RADICES": (20, 15, 10), "CLUSTER": 4})
    assert [step.cluster > 1 for step in plan.steps] == [True]
    assert_transform(plan(x), x)


@pytest.mark.parametrize("problem", ["ifft 325x432 --batch 19", "irfft 264x800 --batch 100"])
def test_a_default_that_fills_shared_memory_does_not_queue_at_its_banks(problem):
    limits, posed = absent("sm_90").limits, Spec.read(problem).posed()[0]
    parts = stages.stages_of(posed.work.form, posed.configure(limits), (False, False))
    strides, _ = stages.arrange(parts, 8, limits.shared_bytes, True, 0)
    assert max(stages._passes(each, strides, 16) for each in parts if each.axis >= each.real_axis) <= 2
