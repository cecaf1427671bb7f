import ctypes
import os

_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libplugin.so"))
cudnn_version = _library.plugin_cudnn_version


def scale(values):
    """3x + 1 for each value, on the GPU."""
    array = (ctypes.c_float * len(values))(*values)
    if error := _library.plugin_scale(array, len(values)):
        raise RuntimeError(f"CUDA error {error}")
    return list(array)
