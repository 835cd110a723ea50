"""Fixtures for the tests of the Python package."""

import pytest

pytest.importorskip("piazzi", reason="the package is not built; scripts/test builds it")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _library(request):
    from libraries import make

    return make(request.param)


@pytest.fixture(params=["torch_cpu", "torch_cuda", "cupy"])
def arrays(request):
    return _library(request)


@pytest.fixture(params=["torch_cuda", "cupy"])
def on_gpu(request):
    return _library(request)


@pytest.fixture(params=["torch_cpu", "torch_cuda"])
def tensors(request):
    return _library(request)


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    import piazzi

    if request.param == "gpu" and piazzi.gpu_name() is None:
        pytest.skip("no GPU")
    return request.param
