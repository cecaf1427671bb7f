"""Conda packages whose PyPI project has another name. A manifest can add to these."""

RENAMES = {
    "brotli-python": "brotli",
    "cupy-core": "cupy",
    "docker-py": "docker",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pyqt": "pyqt5",
    "pytables": "tables",
    "python-blosc": "blosc",
    "python-fastjsonschema": "fastjsonschema",
    "pytorch": "torch",
    "redis-py": "redis",
    "tensorflow-base": "tensorflow",
}
# Further PyPI names for what a conda package holds, though its dist-info may not say so.
ALSO = {
    "cupy-core": ("cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x"),
    "psycopg2": ("psycopg2-binary",),
    "py-opencv": ("opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
}
# How conda packages are often named. A guess counts only if the package's dist-info agrees.
PATTERNS = ("{}-base", "{}-core", "python-{}", "{}-python", "py-{}", "py{}", "{}-py", "{}-split")
