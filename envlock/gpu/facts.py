"""What envlock knows of GPU stacks, as data.

Sources: NVIDIA's CUDA Toolkit release notes (drivers, architectures added and dropped) and Linux
installation guide (host compilers); LLVM's AMDGPU user guide (target IDs); conda-forge's packages.
"""

from typing import NamedTuple


class Cuda(NamedTuple):
    """A row holds from its version up to the next row's."""

    version: str
    driver: str  # The oldest Linux driver. From 11, any driver of the same major version will do.
    gcc: int  # The newest that nvcc takes.
    adds: str = ""
    drops: str = ""


CUDA = (
    Cuda("9.2", "396.26", 7, "30 32 35 37 50 52 53 60 61 62 70 72"),
    Cuda("10.0", "410.48", 7, "75"),
    Cuda("10.1", "418.39", 8),
    Cuda("10.2", "440.33", 8),
    Cuda("11.0", "450.80.02", 9, "80", "30 32"),
    Cuda("11.1", "450.80.02", 10, "86"),
    Cuda("11.4", "450.80.02", 10, "87"),
    Cuda("11.6", "450.80.02", 11),
    Cuda("11.8", "450.80.02", 11, "89 90"),
    Cuda("12.0", "525.60", 12, "90a", "35 37"),
    Cuda("12.4", "525.60", 13),
    Cuda("12.8", "525.60", 14, "100 100a 101 101a 120 120a"),
    Cuda("12.9", "525.60", 14, "100f 101f 103 103a 103f 120f 121 121a 121f"),
    Cuda("13.0", "580", 15, "110 110a 110f", "50 52 53 60 61 62 70 72 101 101a 101f"),
)
CUDA_SUBDIRS = ("linux-64", "linux-aarch64", "linux-ppc64le", "win-64")
ROCM_SUBDIRS = ("linux-64",)
GFX_TARGET = r"(gfx(?:(?:[6-9]|1\d)\d[0-9a-f]|\d+(?:-\d)?-generic))((?::(?:sramecc|xnack)[+-])*)"

# A conda build that needs one of these is a build for that stack.
CUDA_MARKS = ("__cuda", "cuda-version", "cudatoolkit", "cuda-cudart")
ROCM_MARKS = ("hip-runtime-amd", "rocr-runtime", "rocm-core", "rocm-comgr", "rocm-device-libs", "hip-devel", "hipcc")
# In a CUDA cell these get GPU builds even when something else brings them in.
FRAMEWORKS = (
    "pytorch", "libtorch", "torchvision", "torchaudio", "tensorflow", "tensorflow-base", "jaxlib",
    "onnxruntime", "xgboost", "py-xgboost", "libxgboost", "lightgbm", "faiss", "libfaiss",
)  # fmt: skip
# The CUDA builds of these only add ways to move data, so either build will do.
EITHER_BUILD = ("libarrow", "pyarrow", "arrow-cpp", "libparquet", "libhwloc", "ucx", "openmpi", "mpich", "mvapich")
# Wheels whose version begins with CUDA's own, less any -cuNN in their name.
VERSIONED_AS_CUDA = (
    "nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cuda-nvcc", "nvidia-cuda-cupti", "nvidia-nvjitlink",
    "nvidia-nvtx", "cuda-toolkit",
)  # fmt: skip
# Libraries that the user's environment supplies, and that no wheel should carry: the driver, CUDA, ROCm and torch.
UNBUNDLED = (
    r"lib(cuda|cudart|cublas(Lt)?|cudnn\w*|cufftw?|cufile\w*|curand|cusolver(Mg)?|cusparse(Lt)?|cupti|cutensor\w*|nccl|npp\w*"
    r"|nvrtc[\w-]*|nvJitLink|nvjpeg|nvToolsExt|nvidia-[\w-]+|amdhip64|amd_comgr|hip(blas|fft|rand|rtc|solver|sparse)\w*"
    r"|hsa-runtime64|roc(blas|fft|rand|solver|sparse|tx64|m_smi64)|rccl|MIOpen|torch\w*|c10\w*)\.so"
)


class RuntimeWheel(NamedTuple):
    libraries: str  # A pattern for what stands between `lib` and `.so`.
    project: str  # Less any -cuNN.
    folder: str  # In site-packages.


RUNTIME_WHEELS = (
    RuntimeWheel("cudart", "nvidia-cuda-runtime", "nvidia/cuda_runtime/lib"),
    RuntimeWheel("cublas(Lt)?", "nvidia-cublas", "nvidia/cublas/lib"),
    RuntimeWheel(r"cudnn\w*", "nvidia-cudnn", "nvidia/cudnn/lib"),
    RuntimeWheel("cufftw?", "nvidia-cufft", "nvidia/cufft/lib"),
    RuntimeWheel(r"cufile\w*", "nvidia-cufile", "nvidia/cufile/lib"),
    RuntimeWheel("cupti", "nvidia-cuda-cupti", "nvidia/cuda_cupti/lib"),
    RuntimeWheel("curand", "nvidia-curand", "nvidia/curand/lib"),
    RuntimeWheel("cusolver(Mg)?", "nvidia-cusolver", "nvidia/cusolver/lib"),
    RuntimeWheel("cusparse", "nvidia-cusparse", "nvidia/cusparse/lib"),
    RuntimeWheel("cusparseLt", "nvidia-cusparselt", "nvidia/cusparselt/lib"),
    RuntimeWheel(r"cutensor\w*", "cutensor", "cutensor/lib"),
    RuntimeWheel("nccl", "nvidia-nccl", "nvidia/nccl/lib"),
    RuntimeWheel(r"npp\w*", "nvidia-npp", "nvidia/npp/lib"),
    RuntimeWheel("nvJitLink", "nvidia-nvjitlink", "nvidia/nvjitlink/lib"),
    RuntimeWheel("nvjpeg", "nvidia-nvjpeg", "nvidia/nvjpeg/lib"),
    RuntimeWheel(r"nvrtc[\w-]*", "nvidia-cuda-nvrtc", "nvidia/cuda_nvrtc/lib"),
)
CUDA_13_FOLDER = "nvidia/cu13/lib"  # Most of CUDA 13's wheels share it.
OLDEST_CUDA_WITH_WHEELS = 11
TORCH_LIBRARIES = r"lib(torch|c10)\w*\.so"
# From CUDA 13 on, NVIDIA's wheels have no -cuNN in their names.
UNSUFFIXED_WHEELS = (
    r"cuda-toolkit|nvidia-(cuda-.*|cublas|cufft|cufile|curand|cusolver|cusparse|npp|nvjitlink|nvjpeg|nvtx|nvvm)"
)
