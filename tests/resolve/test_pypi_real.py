"""Real requirement sets."""

import json
import subprocess

import pytest

from envlock.project.requirements.pypi import project_name

SETS = [
    ("3.12", "fastapi uvicorn[standard] sqlalchemy pandas boto3 jupyterlab rich celery"),
    ("3.12", "django djangorestframework psycopg[binary] gunicorn"),
    ("3.11", "flask flask-sqlalchemy alembic redis"),
    ("3.13", "aiohttp httpx[http2] pydantic[email] orjson"),
    ("3.12", "scrapy beautifulsoup4 lxml"),
    ("3.11", "streamlit plotly"),
    ("3.12", "polars pyarrow duckdb"),
    ("3.10", "dask[complete] xarray zarr"),
    ("3.12", "scipy statsmodels seaborn"),
    ("3.11", "geopandas shapely pyproj"),
    ("3.12", "scikit-learn xgboost lightgbm optuna"),
    ("3.12", "torch transformers datasets accelerate"),
    ("3.11", "tensorflow"),
    ("3.12", "jax flax optax"),
    ("3.12", "onnx onnxruntime numba"),
    ("3.12", "sphinx pytest hypothesis mypy black"),
    ("3.12", "boto3 urllib3<1.26"),
    ("3.9", "numpy<1.22 pandas matplotlib"),
    ("3.8", "requests flask celery ipython"),
    ("3.7", "numpy pandas scikit-learn requests"),
    ("3.6", "flask requests numpy"),
    ("2.7", "requests six numpy pytest"),
]


def manifest(real, python, requirements):
    real.write(f"[dependencies]\npython = '{python}.*'\npip = '*'").run("add", "--pypi", *requirements.split())


@pytest.mark.parametrize(("python", "requirements"), SETS)
def test_what_uv_resolves_envlock_resolves(real, tools, python, requirements):
    manifest(real, python, requirements)
    real.run("lock", "--check")
    if python in ("2.7", "3.6"):  # Before uv's time; these are installed below.
        assert set(map(project_name, requirements.split())) <= set(real.pins())
        return
    # uv is given the pins beside the requirements, and must find that they agree and lack nothing.
    packages = real.packages()
    pins = [f"{name}=={package['version']}" for name, package in packages.items() if package["kind"] == "pypi"]
    command = [tools / "uv", "pip", "compile", "-", "--native-tls", "--no-header", "--no-annotate", "--no-cache"]
    command += ["--python-version", real.pins()["python"], "--python-platform", "x86_64-manylinux_2_28"]
    text = "\n".join([*requirements.split(), *pins])
    done = subprocess.run(command, input=text, env=real.variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(map(project_name, done.stdout.split())) <= set(packages)


@pytest.mark.parametrize(("python", "requirements"), [SETS[2], *SETS[-3:]])
def test_a_sample_installs_and_pip_agrees(real, python, requirements):
    manifest(real, python, requirements)
    modules = requirements.replace("scikit-learn", "sklearn").replace("-", "_").split()
    real.run("run", "python", "-c", f"import {', '.join(modules)}")
    real.run("run", "pip", "check")
    listed = {
        project_name(p["name"]): p["version"] for p in json.loads(real.out("run", "pip", "list", "--format=json"))
    }
    locked = {name: package["version"] for name, package in real.packages().items() if package["kind"] == "pypi"}
    assert locked.items() <= listed.items() and listed.keys() <= set(map(project_name, real.pins()))


def test_conda_numpy_moves_for_a_pypi_package(real):
    real.write("[dependencies]\npython = '3.11.*'\nnumpy = '*'\n[pypi-dependencies]\nscipy = '==1.11.4'").run("lock")
    [numpy] = [package for package in real.json("list") if package["name"] == "numpy"]
    assert numpy["kind"] == "conda" and numpy["version"].startswith("1.")
    real.run("run", "python", "-c", "import scipy.linalg")


def test_one_packaging_suits_both_sides(real):
    real.write("[dependencies]\npython = '3.9.*'\nxarray = '2024.7.0'\n[pypi-dependencies]\npackaging = '<24'").run(
        "lock"
    )
    [packaging] = [package for package in real.json("list") if package["name"] == "packaging"]
    assert packaging["kind"] == "conda" and packaging["version"].startswith("23.")
