"""A stand-in for a CUDA device. Its tensors hold real numbers on the CPU, with a mark on their storage.

Like a GPU, it refuses mixed devices, CPU generators and `numpy()`. It notes each place where the host would wait for
it, and each float64 tensor. It rounds the factors of products as TF32 does, whenever torch's switches allow that.
It shows nothing about kernels, memory or speed.
"""

import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo  # Else its first import would find torch.cuda patched.
from torch import Tensor
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import flowsteer
from flowsteer import accounting
from flowsteer.samplers.loop import Loop
from flowsteer.sampling import Span

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
NAME = "stand-in GPU"
PACKAGE = Path(flowsteer.__file__).parent
# These return a number to Python, or a result whose size or success the host has to learn.
WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "is_nonzero", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors", "_linalg_eigh", "_linalg_svd"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# Each product, with the places of its two factors among the arguments.
PRODUCTS = dict.fromkeys(("mm", "bmm", "_euclidean_dist"), (0, 1)) | dict.fromkeys(("addmm", "baddbmm"), (1, 2))
CONVOLUTIONS = {"convolution": (0, 1), "convolution_backward": (0, 1, 2)}
PLACE = {
    Tensor.device.__get__: CUDA,
    Tensor.is_cuda.__get__: True,
    Tensor.is_cpu.__get__: False,
    Tensor.get_device: 0,
}


def _storage(tensor):
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return torch._C.TensorBase.untyped_storage(tensor)


def on_gpu(tensor):
    with torch._C.DisableTorchFunction():
        return not tensor._is_zerotensor() and getattr(_storage(tensor), "on_gpu", False)


def _tensors(values):
    for each in values:
        if isinstance(each, Tensor):
            yield each
        elif isinstance(each, list | tuple):
            yield from _tensors(each)


def _is_cuda(device):
    return isinstance(device, int) or str(device).startswith("cuda")


def _as_tf32(tensor):
    return ((tensor.detach().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def _caller():
    """The innermost file of flowsteer's that is running."""
    frame, prefix = sys._getframe(), f"{PACKAGE}/"
    while frame and not frame.f_code.co_filename.startswith(prefix):
        frame = frame.f_back
    return frame.f_code.co_filename.removeprefix(prefix) if frame else "elsewhere"


class StandInGpu:
    """`waits`, `float64` and `tf32` count by the calling file. `spoil` maps an operation's name to a
    function of its result, and so plants a wrong kernel."""

    def __init__(self):
        self.waits, self.float64, self.tf32, self.operations = Counter(), Counter(), Counter(), 0
        self.spoil, self.refuses_waits = {}, False

    def wait(self):
        self.waits[_caller()] += 1
        if self.refuses_waits:
            raise RuntimeError(f"called a synchronizing CUDA operation in {_caller()}")

    @contextmanager
    def in_this_thread(self):
        kernels = _Kernels(self)
        with _Placement(self, kernels), kernels:
            yield


class _Placement(TorchFunctionMode):
    """Answers questions about a tensor's device, and moves tensors."""

    def __init__(self, gpu, kernels):
        super().__init__()
        self.gpu, self.kernels = gpu, kernels

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in PLACE:
            return PLACE[function] if on_gpu(args[0]) else function(*args)
        if function is torch._C._nn._parse_to:
            return function(*args, **kwargs)
        if function in (Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as):
            return self._to(function, *args, **kwargs)
        there = any(map(on_gpu, _tensors([*args, *kwargs.values()])))
        if function is Tensor.pin_memory:
            if there:
                raise RuntimeError("only dense CPU tensors can be pinned")
            return args[0]
        if there and function in (Tensor.numpy, Tensor.__array__) and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if there and function in (Tensor.tolist, Tensor.numpy):
            self.gpu.wait()
        asked = kwargs.get("device")
        wanted = there if asked is None else _is_cuda(asked)
        if not wanted and not there:
            return self._run(function, args, kwargs, False)
        if function in (torch.tensor, torch.as_tensor, Tensor.new_tensor):
            if there and not isinstance(args[-1], Tensor) and function is not Tensor.new_tensor:
                self.gpu.wait()
                wanted = asked is not None and wanted
            return self._moved(self._run(function, args, kwargs | {"device": CPU}, None), wanted, blocking=True)
        if asked is not None:
            return self._run(function, args, kwargs | {"device": CPU}, wanted, forced=True)
        return self._run(function, args, kwargs, there)

    def _run(self, function, args, kwargs, there, *, forced=False):
        before, self.kernels.target = self.kernels.target, (there, forced)
        try:
            return function(*args, **kwargs)
        finally:
            self.kernels.target = before

    def _to(self, function, tensor, *args, copy=False, **kwargs):
        if function in (Tensor.cpu, Tensor.cuda):
            return self._moved(tensor, function is Tensor.cuda, blocking=True)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        if str(device) == "meta":
            return tensor.to(*args, **kwargs)
        like = next(_tensors(args[:1]), tensor)
        wanted = on_gpu(like) if like is not tensor or device is None else _is_cuda(device)
        converted = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return self._moved(converted, wanted, blocking=not non_blocking)

    def _moved(self, tensor, wanted, *, blocking):
        if on_gpu(tensor) == wanted:
            return tensor
        if blocking or not wanted:
            self.gpu.wait()
        return self._run(Tensor.clone, (tensor,), {}, wanted, forced=True)


class _Kernels(TorchDispatchMode):
    """Sees each operation, those of autograd included. A result lies where its inputs lie."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu, self.target = gpu, (False, False)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._operate(operation, operation.overloadpacket.__name__, list(args), kwargs or {})

    def _operate(self, operation, name, args, kwargs):
        inputs = list(_tensors([*args, *kwargs.values()]))
        # Forward-mode derivatives work out shapes on the meta device.
        if any(each.is_meta for each in inputs):
            return operation(*args, **kwargs)
        places = list(map(on_gpu, inputs))
        there = self.target[0] if self.target[1] or not inputs else any(places)
        if any(places):
            self._check(name, args, inputs, places)
        if not there or name == "lift_fresh" or (name == "copy_" and not places[0]):
            return operation(*args, **kwargs)
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        for at in self._rounded(name) if inputs and inputs[0].dtype == torch.float32 else ():
            args[at] = args[at] if args[at]._is_zerotensor() else _as_tf32(args[at])
        result = operation(*args, **kwargs)
        if name in self.gpu.spoil:
            result = self.gpu.spoil[name](result)
        self.gpu.operations += 1
        for each in _tensors([result]):
            if not each._is_zerotensor():
                _storage(each).on_gpu = True
            if each.dtype == torch.float64:
                self.gpu.float64[_caller()] += 1
        return result

    def _rounded(self, name):
        if name not in PRODUCTS and name not in CONVOLUTIONS:
            return ()
        switch = torch.backends.cuda.matmul if name in PRODUCTS else torch.backends.cudnn.conv
        if switch.fp32_precision != "tf32":
            return ()
        self.gpu.tf32[_caller()] += 1
        return (PRODUCTS | CONVOLUTIONS)[name]

    def _check(self, name, args, inputs, places):
        strays = [each for each, there in zip(inputs, places, strict=True) if not there and each.ndim]
        strays = [each for each in strays if not each._is_zerotensor()]
        if name in INDEXING and places[0]:
            indices = [each for each in args[1] if each is not None]
            if any(each.dtype == torch.bool or not on_gpu(each) for each in indices):
                self.gpu.wait()
            strays = [each for each in strays if not any(each is index for index in indices)]
        elif name == "copy_":
            if strays or not places[0]:
                self.gpu.wait()
            return
        elif name in WAITING or (name == "repeat_interleave" and len(args) == 1):
            self.gpu.wait()
        if strays or (name.endswith("_") and not places[0]):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")


class _Event:
    def __init__(self, device, enable_timing):
        self.synchronize = lambda: None

    def record(self):
        self.at = time.perf_counter()

    def elapsed_time(self, end):
        return 1000 * (end.at - self.at)


class _Autocast(torch.autocast):
    def __init__(self, device_type, *args, **kwargs):
        super().__init__("cpu", *args, **kwargs)


@contextmanager
def _refusing_waits():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@contextmanager
def steps_that_may_not_wait():
    """A wait for the GPU, real or stand-in, raises inside the steps of a solver or a sampler."""
    march, intervals = Span.march, Loop.intervals

    def guarded(loop):
        with _refusing_waits():
            yield from intervals(loop)

    with (
        mock.patch.object(Span, "march", _refusing_waits()(march)),
        mock.patch.object(Loop, "intervals", guarded),
        # The monitor then judges its steps as they come, as it does with large samples.
        mock.patch.object(accounting, "HELD_VALUES", 0),
    ):
        yield


@contextmanager
def stand_in_gpu(capability=(9, 0)):
    """In this block torch finds one GPU."""
    gpu, run = StandInGpu(), threading.Thread.run

    def run_with_gpu(thread):
        with gpu.in_this_thread():
            run(thread)

    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: NAME,
        "get_device_capability": lambda device=None: capability,
        "get_device_properties": lambda device=None: SimpleNamespace(name=NAME, total_memory=40 * 10**9),
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90a", "compute_120"],
        "set_sync_debug_mode": lambda mode: setattr(gpu, "refuses_waits", mode == "error"),
        **dict.fromkeys(("set_device", "_lazy_init", "manual_seed", "get_rng_state", "set_rng_state"), lambda *_: None),
    }
    accelerator = {"synchronize": lambda device: gpu.wait(), "current_accelerator": lambda check_available=False: None}
    switches = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        stack.enter_context(mock.patch.multiple(torch, Event=_Event, autocast=_Autocast))
        stack.enter_context(mock.patch.multiple(torch.accelerator, **accelerator))
        stack.enter_context(mock.patch.object(threading.Thread, "run", run_with_gpu))
        stack.enter_context(gpu.in_this_thread())
        try:
            yield gpu
        finally:
            torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = switches
