"""The real numba-cuda on a stand-in for NVIDIA's driver, whose device memory is the host's.

Kernels are compiled, linked and launched, but do not run. A process loads one driver, so this has its own.
"""

import ctypes
import json
import logging
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

calls, blocks, handles, current = Counter(), {}, count(1000), threading.local()
SUCCESS, INVALID_CONTEXT, NOT_READY = 0, 201, 600
MAJOR, MINOR = 75, 76  # the attributes that hold the compute capability


def put(address, value, kind=ctypes.c_int):
    kind.from_address(address).value = value


def new_handle(out, *_):
    put(out, next(handles), ctypes.c_void_p)


def allocate(out, size, *_):
    block = ctypes.create_string_buffer(size)
    blocks[ctypes.addressof(block)] = block
    put(out, ctypes.addressof(block), ctypes.c_void_p)


def copy(target, source, size, *_):
    if not getattr(current, "context", None):
        return INVALID_CONTEXT
    ctypes.memmove(target, source, size)
    return SUCCESS


def make_current(context, *_):
    current.context = context


FUNCTIONS = {
    "cuDriverGetVersion": lambda out, *_: put(out, 13020),
    "cuDeviceGetCount": lambda out, *_: put(out, 1),
    "cuDeviceGet": lambda out, *_: put(out, 0),
    "cuDeviceGetName": lambda out, *_: put(out, b"Stand-in", ctypes.c_char * 9),
    "cuDeviceGetAttribute": lambda out, which, *_: put(out, {MAJOR: 9, MINOR: 0}.get(which & 0xFFFF, 1024)),
    "cuDevicePrimaryCtxRetain": lambda out, *_: put(out, 1, ctypes.c_void_p),
    "cuCtxGetCurrent": lambda out, *_: put(out, getattr(current, "context", None), ctypes.c_void_p),
    "cuCtxGetDevice": lambda out, *_: put(out, 0),
    "cuStreamGetCtx": lambda _, out, *__: put(out, 1, ctypes.c_void_p),
    "cuMemGetInfo": lambda free, total, *_: [put(out, 1 << 34, ctypes.c_size_t) for out in (free, total)] and None,
    "cuStreamEndCapture": lambda _, out, *__: new_handle(out),
    "cuEventQuery": lambda *_: NOT_READY if calls["cuEventQuery"] % 2 else SUCCESS,
}
FUNCTIONS |= dict.fromkeys(("cuCtxPushCurrent", "cuCtxSetCurrent"), make_current)
FUNCTIONS |= dict.fromkeys(("cuMemAlloc", "cuMemHostAlloc"), allocate)
FUNCTIONS |= {f"cuMemcpy{way}{when}": copy for way in ("HtoD", "DtoH", "DtoD") for when in ("", "Async")}
FUNCTIONS |= {
    f"cu{name}": new_handle
    for name in [
        "StreamCreate",
        "EventCreate",
        "LibraryLoadData",
        "LibraryGetKernel",
        "KernelGetFunction",
        "GraphInstantiateWithFlags",
    ]
}
callbacks = []


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
def find(symbol):
    """Any other function succeeds and does nothing."""
    name = symbol.decode()

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 4)
    def function(*arguments):
        calls[name] += 1
        return FUNCTIONS.get(name, lambda *_: SUCCESS)(*arguments) or SUCCESS

    callbacks.append(function)
    return ctypes.cast(function, ctypes.c_void_p).value


def main():
    from handvox import HandEstimator
    from handvox.backends.device import Device
    from handvox.backends.streamed import StreamedBackend
    from handvox.demo import demo_frame
    from handvox.voxels.kinds import VOXELIZERS
    from handvox.wire.json import to_json

    def on_host(array):
        shown = array.__cuda_array_interface__  # as torch takes it
        assert (shown["data"][0], shown["shape"]) == (Device.address(array), (len(array),))
        return np.ctypeslib.as_array((ctypes.c_float * len(array)).from_address(Device.address(array)))

    class DeviceWithAnswers(Device):
        def voxelize(self, depth, cube, kind, frame, out, stream):
            super().voxelize(depth, cube, kind, frame, out, stream)
            on_host(out)[:] = VOXELIZERS[kind](depth, cube).ravel()

    def compile_graph(binding):
        def launch():
            sample = {name: on_host(array).reshape(binding.shapes[name])[0] for name, array in binding.inputs.items()}
            for name, value in cpu.backend.run([binding.graph], [sample])[0].items():
                on_host(binding.outputs[name])[: value.size] = value.ravel()

        return launch

    logging.basicConfig()
    cpu, gpu, frame = HandEstimator(threads=1), DeviceWithAnswers("cuda"), demo_frame()
    loaded, stream = calls["cuLibraryLoadData"], gpu.stream()
    streamed = HandEstimator(cpu.bundle, StreamedBackend("cuda", cpu.bundle, gpu, compile_graph))
    frames = [frame, frame, (frame[0] / np.float32(1000), frame[1])]
    with ThreadPoolExecutor(2) as pool:
        answers = [*pool.map(lambda each: to_json(streamed.estimate(*each, mesh=True)), frames)]
    launch = gpu.captured(lambda: calls.update(["captured work"]), stream)
    for _ in range(3):
        launch()
    del launch
    same = answers == [to_json(cpu.estimate(*each, mesh=True)) for each in frames]
    print(json.dumps({"same": same, "name": gpu.name, "loaded_at_start": loaded, "calls": calls}))


if __name__ == "__main__":
    ctypes.c_void_p.in_dll(ctypes.CDLL("libcuda.so.1"), "find").value = ctypes.cast(find, ctypes.c_void_p).value
    main()
