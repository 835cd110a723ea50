"""PyTorch and CuPy behind one interface, and a profiler that watches the GPU."""

import json
from pathlib import Path

import numpy as np
import pytest

import piazzi


class Torch:
    def __init__(self, device):
        self.library, self.device = pytest.importorskip("torch"), device

    def put(self, array):
        return self.library.from_numpy(np.array(array)).to(self.device)

    def get(self, array):
        assert array.device.type == self.device
        return array.cpu().numpy()

    def new_stream(self):
        return self.library.cuda.stream(self.library.cuda.Stream())

    def stall(self):
        self.library.cuda._sleep(10**8)

    def address(self, array):
        return array.data_ptr()

    def idle(self):
        return self.library.cuda.current_stream().query()


class CuPy:
    def __init__(self):
        self.library = pytest.importorskip("cupy")
        source = """extern "C" __global__ void stall() {
          for (auto start = clock64(); clock64() < start + 100000000;) {}
        }"""
        self.kernel = self.library.RawKernel(source, "stall")

    def put(self, array):
        return self.library.asarray(array)

    def get(self, array):
        assert isinstance(array, self.library.ndarray)
        return array.get()

    def new_stream(self):
        return self.library.cuda.Stream(non_blocking=True)

    def stall(self):
        self.kernel((1,), (1,), ())

    def address(self, array):
        return array.data.ptr

    def idle(self):
        return self.library.cuda.get_current_stream().done


def make(name):
    if name != "torch_cpu" and piazzi.gpu_name() is None:
        pytest.skip("no GPU")
    return CuPy() if name == "cupy" else Torch(name.removeprefix("torch_"))


class Traffic:
    """What crosses the bus within a `with`, as CUPTI sees it, whichever library causes it."""

    def __enter__(self):
        self.torch = pytest.importorskip("torch")
        self.torch.cuda.synchronize()
        activities = [self.torch.profiler.ProfilerActivity.CUDA]
        self.profile = self.torch.profiler.profile(activities=activities).__enter__()
        return self

    def __exit__(self, *error):
        self.torch.cuda.synchronize()
        self.profile.__exit__(*error)
        self.profile.export_chrome_trace("trace.json")
        events = json.loads(Path("trace.json").read_text())["traceEvents"]
        copies = [event for event in events if event.get("cat") == "gpu_memcpy"]
        self.up, self.down = (
            sum(copy["args"]["bytes"] for copy in copies if way in copy["name"])
            for way in ("HtoD", "DtoH")
        )
        self.streams = {event["args"]["stream"] for event in events if event.get("cat") == "kernel"}
        print(f"{self.up} bytes up, {self.down} down, kernels on streams {self.streams}")
