"""Running the real command in a private home and store."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
ENVLOCK = str(Path(sys.executable).with_name("envlock"))
_PASSED_ON = ("PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY")
_PASSED_ON += ("COVERAGE_PROCESS_START", "COVERAGE_FILE")
# For a run that is watched for what it imports or opens, to which `./dev coverage` would add.
UNMEASURED = {"COVERAGE_PROCESS_START": ""}


def as_plain_user():
    """Root ignores file modes, and users are not root: this prefix takes that power away.

    It leaves the one power that root needs to enter a user namespace, which any user may.
    """
    return [shutil.which("setpriv"), "--bounding-set=-all,+setfcap", "--inh-caps=-all"] if os.geteuid() == 0 else []


class Project:
    def __init__(self, folder, store, home):
        self.folder, self.store, self.home = folder, store, home
        folder.mkdir(parents=True, exist_ok=True)
        home.mkdir(parents=True, exist_ok=True)
        self.manifest, self.lock = folder / "envlock.toml", folder / "envlock.lock"
        self.channels, self.before = [], as_plain_user()
        self.variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        if bundle := os.environ.get("SSL_CERT_FILE"):
            self.variables |= {"MAMBA_SSL_VERIFY": bundle, "REQUESTS_CA_BUNDLE": bundle}
        self.variables |= {"HOME": str(home), "ENVLOCK_STORE": str(store), "LANG": "C.UTF-8", "SHELL": "/bin/bash"}

    def write(self, body="", workspace="", channels=None, platforms=("linux-64",)):
        self.channels = [str(channel) for channel in channels or self.channels]
        head = f"[workspace]\nchannels = {json.dumps(self.channels)}\nplatforms = {json.dumps(list(platforms))}\n"
        self.manifest.write_text(f"{head}{workspace}\n{textwrap.dedent(body)}\n")
        return self

    def needs(self, *names, **more):
        return self.write("[dependencies]\n" + "".join(f'{name} = "*"\n' for name in names), **more)

    def file(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def settings(self, text):
        path = self.home / ".config/envlock/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def copy(self, name, own_store=False):
        """Another checkout; with `own_store`, on another machine."""
        place = self.folder.parent / name
        store, home = (place / "store", place / "home") if own_store else (self.store, self.home)
        other = Project(place / "project", store, home)
        other.channels, other.before = self.channels, self.before
        subprocess.run(["cp", "-a", f"{self.folder}/.", other.folder], check=True)
        subprocess.run(["rm", "-rf", other.folder / ".envlock", other.folder / "dist"], check=True)
        return other

    def start(self, *arguments, env=None, before=None, **more):
        command = [*(self.before if before is None else before), ENVLOCK, *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        more = {"cwd": self.folder, "text": True, **pipes, **more}
        return subprocess.Popen(command, env=self.variables | (env or {}), **more)

    def run(self, *arguments, status=0, stdin="", **more):
        process = self.start(*arguments, **more)
        try:
            out, err = process.communicate(stdin, timeout=600)
        finally:
            process.kill()
        assert "fault in envlock" not in err, err
        assert process.returncode == status, f"{arguments}\n{out}\n{err}"
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def out(self, *arguments, **more):
        return self.run(*arguments, **more).stdout.strip()

    def fails(self, *arguments, **more):
        """The message of a failure, which must leave the manifest and the lock as they were."""
        before = [path.read_bytes() for path in (self.manifest, self.lock) if path.exists()]
        message = self.run(*arguments, status=1, **more).stderr
        assert before == [path.read_bytes() for path in (self.manifest, self.lock) if path.exists()]
        return message

    def json(self, *arguments, **more):
        return json.loads(self.out(*arguments, "--json", **more))

    def packages(self, *arguments):
        return {package["name"]: package for package in self.json("list", *arguments)}

    def pins(self, *arguments):
        return {name: package["version"] for name, package in self.packages(*arguments).items()}

    def prefix(self, name="default"):
        return (self.folder / ".envlock/envs" / name).resolve()

    def objects(self, kind):
        return sorted((self.store / "v1" / kind).glob("*"))


def spec_environment(name, environment="default"):
    """An environment of specs/, in a store that lasts between runs."""
    variables = os.environ | {"ENVLOCK_STORE": str(Path(sys.prefix) / "store")}
    command = [ENVLOCK, "-C", REPOSITORY / "specs" / name, "run", "--locked", "-e", environment]
    found = subprocess.run([*command, "printenv", "CONDA_PREFIX"], env=variables, check=True, stdout=subprocess.PIPE)
    return Path(os.fsdecode(found.stdout.strip()))


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "protocol.file.allow=always"]
    done = subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=check, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder, files=None, tag=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-b", "main")
    for name, text in (files or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", "change")
    if tag:
        git(folder, "tag", "-f", tag)
    return git(folder, "rev-parse", "HEAD")


def force_append(path, text="tampered\n"):
    mode = path.stat().st_mode
    path.chmod(0o644)
    with path.open("a") as file:
        file.write(text)
    path.chmod(mode)
