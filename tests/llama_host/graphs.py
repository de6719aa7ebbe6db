"""Builds and runs ggml's graphs through the libraries that llama-cpp-python installs."""

import contextlib
import ctypes
import math

import gguf
import numpy as np
from llama_host.host import llama_cpp

# Symbols are also found in the libraries on which this one depends.
LIBRARY = ctypes.CDLL(llama_cpp.llama_cpp._lib._name)
FLOATS = ["F32", "F16", "BF16"]
BLOCKS = ["Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "MXFP4"]
EXTRA_TYPES = b"ggml_backend_dev_get_extra_bufts"


def ggml(name, *arguments, result=ctypes.c_void_p):
    def converted(value):
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        if isinstance(value, float):
            return ctypes.c_float(value)
        return ctypes.c_int64(value) if isinstance(value, int | np.integer) else value

    function = LIBRARY[f"ggml_{name}"]
    function.restype = result
    return function(*map(converted, arguments))


def block_of(kind):
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][0]


def encoded(kind, values):
    if kind == "I32":
        return np.ascontiguousarray(values, np.int32)
    number, columns = gguf.GGMLQuantizationType[kind], values.shape[-1]
    data = np.empty(values.size // block_of(kind) * gguf.GGML_QUANT_SIZES[number][1], np.uint8)
    ggml(
        "quantize_chunk", number, np.ascontiguousarray(values, np.float32), data, 0, values.size // columns, columns, 0
    )
    return data


def packing_type():
    device = ggml("backend_dev_by_name", b"primlet")
    found = ggml("backend_reg_get_proc_address", ggml("backend_dev_backend_reg", device), EXTRA_TYPES)
    return ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.c_void_p)(found)(device)[0]


class Parameters(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("no_alloc", ctypes.c_bool)]


class Graph(contextlib.ExitStack):
    """`graph.mul_mat(a, b)` is ggml_mul_mat, and so on. Shapes are in ggml's order, with the innermost axis first."""

    def __init__(self, device, seed=0):
        super().__init__()
        self.random, self.packs = np.random.default_rng(seed), device == "primlet"
        self.context = self.own("free", ggml("init", Parameters(1 << 21, None, True)))
        self.backend = self.own("backend_free", ggml("backend_init_by_name", device.encode(), None))
        self.nodes = self.new_graph()

    def __getattr__(self, name):
        return lambda *arguments: ggml(name, self.context, *arguments)

    def own(self, destructor, handle):
        assert handle
        self.callback(ggml, destructor, handle)
        return handle

    def tensor(self, kind, *shape, values=None, packed=False):
        shape = (*shape, 1, 1, 1)[:4]
        tensor = self.new_tensor_4d(gguf.GGMLQuantizationType[kind], *shape)
        where = packing_type() if packed and self.packs else ggml("backend_cpu_buffer_type")
        size = ggml("backend_buft_get_alloc_size", where, tensor)
        buffer = self.own("backend_buffer_free", ggml("backend_buft_alloc_buffer", where, size))
        ggml("backend_tensor_alloc", buffer, tensor, ggml("backend_buffer_get_base", buffer))
        data = encoded(kind, self.random.standard_normal(shape[::-1]) if values is None else values)
        ggml("backend_tensor_set", tensor, data, 0, data.nbytes)
        return tensor

    def weights(self, kind, *shape):
        values = self.random.standard_normal(shape[::-1]) / math.sqrt(shape[0])
        return self.tensor(kind, *shape, values=values, packed=True)

    def rows(self, kind, *shape):
        """A tensor whose rows have gaps between them or are out of order, at random."""
        columns, rows, planes, batch = (*shape, 1, 1, 1)[:4]
        choice = self.random.integers(3)
        if choice == 0:
            return self.tensor(kind, *shape)
        if choice == 1:
            return self.permute(self.tensor(kind, columns, planes, rows, batch), 0, 2, 1, 3)
        wide = columns + block_of(kind)
        stride = ggml("row_size", gguf.GGMLQuantizationType[kind], wide)
        whole = self.tensor(kind, wide, rows, planes, batch)
        return self.view_4d(whole, columns, rows, planes, batch, stride, stride * rows, stride * rows * planes, 0)

    def expand(self, tensor):
        ggml("build_forward_expand", self.nodes, tensor)
        return tensor

    def compute(self, *results):
        """Returns ggml's status. The scheduler allocates the nodes, and reuses their memory, as it does for a model."""
        for result in results:
            ggml("set_output", self.expand(result))
        scheduler = ggml("backend_sched_new", (ctypes.c_void_p * 1)(self.backend), None, 1, 2048, 0, 0)
        self.own("backend_sched_free", scheduler)
        return ggml("backend_sched_graph_compute", scheduler, self.nodes, result=ctypes.c_int)


def contents(tensor):
    data = np.empty(ggml("nbytes", tensor), np.uint8)
    ggml("backend_tensor_get", tensor, data, 0, data.nbytes)
    return data
