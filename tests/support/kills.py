"""Commands to kill, and what must hold afterwards."""

from envlock.base.files import remove
from tests.support.builds import add_host_shell, built, delivered
from tests.support.project import force_append

STEP = """
[sources.src]
path = "src"
[steps.spread]
sources = ["src"]
script = "for n in {1..200}; do echo $(<src/text) > $OUT/$n; done"
[outputs.out]
kind = "files"
steps = ["spread"]
"""


class Scene:
    """For each command: what to prepare, the words to run, and what must hold once it has run whole."""

    def __init__(self, project, channel, top):
        self.project, self.channel, self.top, self.round = project, channel, top, 0
        self.good = project.copy("good").needs("good")
        channel.add("good")
        self.good.run("install")

    def new_version(self, project):
        self.round += 1
        files = {f"share/{n % 10}/{n}": f"{self.round} {n}" for n in range(300)}
        self.channel.add("data", str(self.round), files=files)
        self.channel.add("a", str(self.round), [f"data =={self.round}"])
        return project.write(f"[dependencies]\na = '=={self.round}'")

    def runs(self, project, *flags):
        return lambda: project.out("run", *flags, "a") == f"a {self.round}"

    def lock(self):
        self.new_version(self.project)
        return ["lock"], lambda: f"a-{self.round}-" in self.project.lock.read_text()

    def install(self):
        self.new_version(self.project).run("lock")
        return ["install"], self.runs(self.project, "--locked")

    def gc(self):
        self.new_version(self.project).run("install")
        remove(self.project.folder / ".envlock")
        return ["store", "gc"], lambda: len(self.project.objects("envs")) == 1 and not self.project.objects("work")

    def push(self):
        self.new_version(self.project).run("fetch")
        cache = self.top / "cache"

        def is_whole():
            for package in self.channel.path.glob(f"*/*-{self.round}-0.conda"):
                package.unlink()
            other = self.project.copy(f"reader{self.round}", own_store=True)
            other.settings(f"[caches.c]\nurl = '{cache}'")
            return self.runs(other)()

        return ["cache", "push", cache], is_whole

    def unpack(self):
        maker = self.new_version(self.project).copy("maker", own_store=True)
        maker.run("pack", self.top / "pack")
        self.project.lock.write_bytes(maker.lock.read_bytes())
        for package in self.channel.path.glob(f"*/*-{self.round}-0.conda"):
            package.unlink()
        return ["unpack", self.top / "pack"], self.runs(self.project, "--offline")

    def build(self, channels=("conda-forge",)):
        if not self.round:
            self.project.file("src/text", "0")
            self.project.write(STEP, channels=channels).run("build")
        self.round += 1
        self.project.file("src/text", str(self.round))
        return ["build"], lambda: delivered(self.project) == {str(n): f"{self.round}\n" for n in range(1, 201)}

    def unconfined_build(self):
        """With the host's bash, so it needs no network."""
        self.project.variables["ENVLOCK_SANDBOX"] = "none"
        return self.build(channels=None)

    def push_results(self):
        self.project.variables["ENVLOCK_SANDBOX"] = "none"
        add_host_shell(self.channel)
        self.project.file("src/text", "0")
        self.project.write(STEP).run("build")
        cache, key = self.top / "cache", self.top / "key"
        public = self.project.out("cache", "keygen", key)

        def is_whole():
            other = self.project.copy("reader", own_store=True)
            other.settings(f"[caches.c]\nurl = '{cache}'\ntrusted-keys = ['{public}']")
            return not built(other.json("build")) and delivered(other) == delivered(self.project)

        return ["cache", "push", cache, "--key", key, "--also", "unconfined"], is_whole

    def add(self):
        self.new_version(self.project).write().run("lock")
        return ["add", "a"], self.runs(self.project, "--locked")

    def upgrade(self):
        self.new_version(self.project).run("install")
        return self.install()

    def mend(self):
        self.new_version(self.project).run("install")
        force_append(self.project.prefix() / "bin/a", "echo tampered")
        return ["install"], self.runs(self.project, "--locked")

    def check_recovery(self, words, holds):
        """The last good environment works, the next run completes, and the store verifies."""
        assert self.good.out("run", "--offline", "good") == "good 1.0"
        self.project.run(*words)
        assert holds()
        self.project.run("store", "verify")
