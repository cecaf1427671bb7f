"""The manual's examples."""

import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from envlock.base.files import remove
from envlock.project.load import parse_project
from tests.support.project import ENVLOCK, REPOSITORY, as_plain_user

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CONTRIBUTING.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def shell(project, script, program=("bash", "-euc")):
    command = [*as_plain_user(), *program, script]
    done = subprocess.run(command, cwd=project.folder, env=project.variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def reader(real, tools):
    real.variables["PATH"] = f"{real.folder}/bin:{Path(ENVLOCK).parent}:{tools}:{real.variables['PATH']}"
    real.write("[dependencies]\npython = '3.12.*'").run("lock")
    return real


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text()
    assert text.startswith("# ")
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "text", [text for page in PAGES for text in examples(page, "toml")], ids=lambda text: text[:30]
)
def test_toml_examples_are_accepted(project, text):
    if text.startswith("# config.toml"):
        project.settings(text)
        assert project.json("store", "info", env={"CHANNEL_TOKEN": "x"})
    else:
        if "[workspace]" not in text:
            text = "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n" + text
        assert parse_project(project.manifest, text).environments


def test_every_command_is_documented(project):
    names = re.findall(r"(?m)^  ([a-z][\w-]+)  ", project.out("--help"))
    text = (REPOSITORY / "docs/commands.md").read_text()
    assert len(names) > 20 and not [name for name in names if f"`{name}" not in text]


@pytest.mark.parametrize("page", ["formats.md", "security.md"])
def test_each_promise_names_a_test_that_exists(page):
    named = re.findall(r"`(test_\w+)`", (REPOSITORY / "docs" / page).read_text())
    source = "".join(path.read_text() for path in (REPOSITORY / "tests").rglob("test_*.py"))
    assert named and not [name for name in named if f"def {name}(" not in source]


def test_the_readme(reader):
    reader.manifest.unlink(), reader.lock.unlink()
    assert "rich" in shell(reader, examples("README.md", "sh")[1])


def test_from_first_build_to_publishing(reader):
    uploads = []

    class Index(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            uploads.append(re.search(rb'filename="(.*?)"', body)[1].decode())
            self.send_response(200), self.end_headers()

    reader.manifest.unlink(), reader.lock.unlink()
    with HTTPServer(("127.0.0.1", 0), Index) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{index.server_port}/"
        reader.variables |= {"TWINE_REPOSITORY_URL": address, "TWINE_USERNAME": "me", "TWINE_PASSWORD": "x"}
        printed = shell(reader, "exec 2>&1\n" + "".join(examples("docs/builds.md", "sh")))
        index.shutdown()
    assert re.search(r"py312 +py313t\ncpu +pass +pass", printed)
    names = ["adder-1.0-cp312-cp312", "adder-1.0-cp313-cp313t", "adder-1.0.tar.gz"]
    assert sorted(name.partition("-manylinux")[0] for name in uploads) == names


def test_editors_and_jupyter(reader):
    assert "envs/" in shell(reader, "".join(examples("docs/editors.md", "sh")))
    ask = "from jupyter_client.manager import start_new_kernel\n"
    ask += "manager, client = start_new_kernel(kernel_name='my-project')\n"
    ask += "client.execute_interactive('print(6 * 7)', timeout=60)\nmanager.shutdown_kernel()"
    assert reader.out("run", "python", "-c", ask) == "42"


def test_direnv(reader):
    assert shell(reader, *examples("docs/direnv.md", "sh")) == "default\n"


def test_ci(project, channel):
    channel.add("python", "3.12.1", files={"bin/python": '#!/bin/sh\necho "$2"'})
    project.needs("python").run("lock")
    project.variables["PATH"] += f":{Path(ENVLOCK).parent}"
    assert "tests go here" in shell(project, *examples("docs/ci.md", "sh"))


def test_the_job_script_with_stand_ins_for_slurm(reader):
    for name, text in (("sbatch", 'bash "$1"'), ("srun", '"$@"')):
        reader.file(f"bin/{name}", f"#!/bin/sh\nexec {text}").chmod(0o755)
    assert "work goes here" in shell(reader, *examples("docs/slurm.md", "sh"))


def test_the_dockerfiles_entry_needs_only_the_environment(project, channel):
    channel.add("a")
    project.needs("a").run("lock")
    [line] = re.findall(r"RUN envlock (.*)", *examples("docs/docker.md", "dockerfile"))
    shell(project, f"{ENVLOCK} {line}")
    for folder in (project.store / "v1").iterdir():
        if folder.name != "envs":
            remove(folder)
    assert shell(project, "a", ("bash", "enter.sh")) == "a 1.0\n"


def test_the_python_api(reader):
    reader.lock.unlink()
    printed = shell(reader, *examples("docs/api.md", "python"), (sys.executable, "-c"))
    assert Path(printed.strip()).resolve() == (reader.prefix() / "bin/python").resolve() and reader.lock.exists()
