"""Running steps on a Dask cluster. The plan stays here; workers pass outputs through a cache."""

import io
from collections.abc import Mapping
from pathlib import Path

import msgspec
from distributed import Client, KilledWorker

from envlock.base import host, report
from envlock.base.errors import EnvlockError
from envlock.base.settings import CacheTable
from envlock.build import runner
from envlock.build.builder import ContentLost, in_order, keyed, obtain
from envlock.build.sharing import manual_sources
from envlock.build.step import Step
from envlock.cache import layout
from envlock.cache.backends import Folder, open_backend
from envlock.cache.reading import Caches
from envlock.cache.writing import Upload, send
from envlock.context import Context
from envlock.sources.model import Source
from envlock.sources.patched import Patched
from envlock.sources.paths import ProjectPath
from envlock.store.contents import add_tree, copy_content, write_folder
from envlock.store.substitutes import StepResult

Tables = list[tuple[CacheTable, Path]]


class Carried(msgspec.Struct, frozen=True):
    """A source with the project's own files in it. It travels with the task, and never through a cache."""

    key_part: str
    content: str
    packed: bytes

    def identity(self, context: Context) -> str:
        return self.key_part

    def fetch(self, context: Context) -> list[str]:
        return []

    def copy_to(self, context: Context, target: Path) -> None:
        with context.store.scratch() as packed:
            packed.write_bytes(self.packed)
            layout.read_tree(context.store, self.content, packed)
        copy_content(context.store, self.content, target)


class Task(msgspec.Struct):
    step: Step
    key: str
    needed: Mapping[str, StepResult]
    tables: Tables  # The first is the one that outputs pass through.
    secret_urls: list[str]


def work(task: Task) -> tuple[StepResult | None, bytes]:
    """On a worker. Gives the result and its log; or no result, and why it has to run on the caller's machine."""
    # The caller has asked the user for all that the project needs.
    with Context(secret_urls=task.secret_urls) as context, context.store.scratch() as log:
        context.use_caches(task.tables, lambda: Caches(context, task.tables))
        try:
            if keyed(context, task.step, task.needed)[0] != task.key:
                return None, b"the worker has other toolchains or settings"
            obtain(context, task.needed.values())
        except (ContentLost, EnvlockError):
            return None, b"the worker lacks a toolchain, or cannot get the step's needs from the cache"
        try:
            result = runner.run(context, task.step, task.key, task.needed, context.store.path(f"logs/{task.key}"))
        except runner.StepFailed as error:
            hint = f"it ran on {host.name()}, whose log is {context.store.path('logs')}/{task.key}"
            raise EnvlockError(error.message, hint) from None
        if result.host or result.sandbox == "none":
            return None, b"the worker is not confined, so its output cannot go into a cache"
        context.store.path(f"logs/{task.key}").replace(log)
        try:
            send(context.store, open_backend(context, *task.tables[0]), Upload(trees={result.content}))
        except (EnvlockError, OSError):
            return None, b"the worker cannot push to the cache"
        with log.open("rb") as file:
            return result, file.read(16 << 20)


class Cluster:
    def __init__(self, context: Context, address: str, secret_urls: list[str], private: set[Step]) -> None:
        self._context, self._secret_urls, self._private = context, secret_urls, private
        self._tables = sorted((each for each in context.cache_tables if each[0].url), key=lambda each: not each[0].push)
        if not self._tables or context.client.offline:
            raise EnvlockError(
                "a cluster needs the network, and a cache to pass outputs through", "add a [caches.NAME] table"
            )
        self._backend = open_backend(context, *self._tables[0])
        if isinstance(self._backend, Folder) and not self._tables[0][0].push and not self._backend.path.is_dir():
            raise EnvlockError(f"there is no folder {self._backend.path} to pass outputs through", "make it")
        try:
            self._client = Client(address, timeout=context.settings.network.timeout, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise EnvlockError(f"cannot reach the scheduler at {address}: {error}") from None
        self._carried: dict[int, Carried] = {}

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def _stays_here(self, step: Step) -> bool:
        """Packing is quick, and the rest would put in a cache what must not be there."""
        return bool(step.packer) or any(
            each in self._private
            or each.host
            or each.gpu
            or any(build.traced for build in each.toolbox.builds.values())
            or any(any(manual_sources(s)) for s in each.sources.values())
            for each in in_order([step])
        )

    def __call__(self, step: Step, key: str, needed: Mapping[str, StepResult]) -> StepResult | None:
        if self._stays_here(step) or any(result.host or result.sandbox == "none" for result in needed.values()):
            return None
        try:
            send(self._context.store, self._backend, Upload(trees={result.content for result in needed.values()}))
        except (EnvlockError, OSError):
            report.warn(f"cannot push to {self._backend.url}, so steps run on this machine")
            return None
        report.note(f"building {step} on the cluster")
        task = Task(self._portable(step), key, dict(needed), self._tables, self._secret_urls)
        try:
            # Dask runs a task again if its worker is lost.
            result, log = self._client.submit(work, task, pure=False).result()
        except KilledWorker:
            raise EnvlockError(f"{step} lost its worker each time that it ran", "it may need more memory") from None
        if result is None:
            report.warn(f"{step} runs on this machine: {log.decode()}")
        else:
            self._context.store.path("logs").mkdir(exist_ok=True)
            self._context.store.path(f"logs/{key}").write_bytes(log)
        return result

    def _portable(self, step: Step) -> Step:
        toolbox = msgspec.structs.replace(
            step.toolbox, builds={n: self._portable(s) for n, s in step.toolbox.builds.items()}
        )
        sources = {name: self._carry(source) for name, source in step.sources.items()}
        return msgspec.structs.replace(step, toolbox=toolbox, sources=sources, needs={})

    def _carry(self, source: Source) -> Source:
        if not isinstance(source, ProjectPath | Patched):
            return source
        if id(source) not in self._carried:
            store, sink = self._context.store, io.BytesIO()
            with store.scratch() as folder:
                source.copy_to(self._context, folder)
                content = add_tree(store, "a source", lambda writer: write_folder(writer, folder))
            layout.write_tree(store, content, sink)
            self._carried[id(source)] = Carried(source.identity(self._context), content, sink.getvalue())
        return self._carried[id(source)]
