"""Running steps on a Dask cluster. The plan stays here; workers pass outputs through a cache."""

import io
from pathlib import Path

import msgspec
from distributed import Client, KilledWorker

from envlock.base import host, report
from envlock.base.errors import EnvlockError
from envlock.base.settings import CacheTable
from envlock.build.builder import ContentLost, obtain
from envlock.build.environments import runner_for
from envlock.build.python.repository import write_whole_repository
from envlock.build.sharing import manual_sources
from envlock.build.steps.backend import BackendStep, LocalStep
from envlock.build.steps.folder import FolderStep
from envlock.build.steps.pack import PackStep
from envlock.build.steps.sandboxed import SandboxedStep
from envlock.build.steps.step import Needed, Step, StepFailed, in_order, step_key
from envlock.build.stored_results import log_path
from envlock.cache import layout
from envlock.cache.backends import Folder, open_backend
from envlock.cache.reading import Caches
from envlock.cache.writing import Upload, send
from envlock.context import Context
from envlock.inputs.traces import READ_EVERYTHING
from envlock.sources.model import Source
from envlock.sources.patched import Patched
from envlock.sources.paths import ProjectPath
from envlock.sources.project_view import ProjectView
from envlock.store.contents import add_tree, copy_content, write_folder
from envlock.store.substitutes import StepResult

Tables = list[tuple[CacheTable, Path]]
_LONGEST_LOG = 16 << 20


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
    needed: Needed
    tables: Tables  # The first is the one that outputs pass through.
    secret_urls: list[str]


class Done(msgspec.Struct):
    result: StepResult
    log: bytes


class Declined(msgspec.Struct):
    """The step has to run on the caller's machine."""

    reason: str


def work(task: Task) -> Done | Declined:
    """On a worker. The caller has asked the user for all that the project needs."""
    with Context(secret_urls=task.secret_urls) as context:
        context.use_caches(task.tables, lambda: Caches(context, task.tables))
        return _obstacle(context, task) or _run_and_push(context, task)


def _obstacle(context: Context, task: Task) -> Declined | None:
    try:
        if step_key(task.step.inputs(context, task.needed)) != task.key:
            return Declined("the worker has other toolchains or settings")
        obtain(context, task.needed.values())
    except (ContentLost, EnvlockError):
        return Declined("the worker lacks a toolchain, or cannot get the step's needs from the cache")
    return None


def _run_and_push(context: Context, task: Task) -> Done | Declined:
    log = log_path(context.store, task.key)
    try:
        result = runner_for(context).run(task.step, task.key, task.needed, log)
    except StepFailed as error:
        raise StepFailed(error.message, f"it ran on {host.name()}, whose log is {log}") from None
    if not _may_be_cached(result):
        return Declined("the worker is not confined, so its output cannot go into a cache")
    with log.open("rb") as file:
        logged = file.read(_LONGEST_LOG)
    log.unlink()
    try:
        send(context.store, open_backend(context, *task.tables[0]), Upload(trees={result.content}))
    except (EnvlockError, OSError):
        return Declined("the worker cannot push to the cache")
    return Done(result, logged)


def _may_be_cached(result: StepResult) -> bool:
    return not result.host and result.sandbox != "none"


def _can_travel(step: Step) -> bool:
    """A project's folder travels with the step that builds it, and not as part of an environment."""
    if not isinstance(step, SandboxedStep) or step.others or step.environment.target:
        return False
    if isinstance(step, BackendStep) and step.crates:
        return False
    return all(_can_travel(build) and not isinstance(build, LocalStep) for build in step.environment.builds.values())


class Cluster:
    def __init__(self, context: Context, address: str, secret_urls: list[str], private: set[Step]) -> None:
        self._context, self._secret_urls, self._private = context, secret_urls, private
        caches = [(table, base) for table, base in context.cache_tables if table.url]
        if not caches or context.client.offline:
            message = "a cluster needs the network, and a cache to pass outputs through"
            raise EnvlockError(message, "add a [caches.NAME] table")
        self._tables = sorted(caches, key=lambda cache: not cache[0].push)
        table, base = self._tables[0]
        self._backend = open_backend(context, table, base)
        if isinstance(self._backend, Folder) and not table.push and not self._backend.path.is_dir():
            raise EnvlockError(f"there is no folder {self._backend.path} to pass outputs through", "make it")
        try:
            self._client = Client(address, timeout=context.settings.network.timeout, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise EnvlockError(f"cannot reach the scheduler at {address}: {error}") from None
        self._carried: dict[int, Carried] = {}

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def _stays_here(self, step: Step, needed: Needed) -> bool:
        if isinstance(step, PackStep):  # Packing is quick.
            return True
        if not _can_travel(step):
            return True
        return any(map(self._is_withheld, in_order([step]))) or not all(map(_may_be_cached, needed.values()))

    def _is_withheld(self, step: Step) -> bool:
        """Whether it would put in a cache what must not be there."""
        return step in self._private or step.depends_on_this_machine or bool(manual_sources(step))

    def __call__(self, step: Step, key: str, needed: Needed) -> StepResult | None:
        if self._stays_here(step, needed):
            return None
        try:
            send(self._context.store, self._backend, Upload(trees={result.content for result in needed.values()}))
        except (EnvlockError, OSError):
            report.warn(f"cannot push to {self._backend.url}, so steps run on this machine")
            return None
        report.note(f"building {step} on the cluster")
        # A worker's run is not traced, so all that it was sent counts.
        content_sent = step.project.content_read(READ_EVERYTHING) if isinstance(step, FolderStep) else b""
        portable = self._portable(step)
        task = Task(
            portable, step_key(portable.inputs(self._context, needed)), dict(needed), self._tables, self._secret_urls
        )
        try:
            # Dask runs a task again if its worker is lost.
            answer: Done | Declined = self._client.submit(work, task, pure=False).result()
        except KilledWorker:
            raise EnvlockError(f"{step} lost its worker each time that it ran", "it may need more memory") from None
        if isinstance(answer, Declined):
            report.warn(f"{step} runs on this machine: {answer.reason}")
            return None
        log = log_path(self._context.store, key)
        log.parent.mkdir(exist_ok=True)
        log.write_bytes(answer.log)
        if isinstance(step, FolderStep):
            key = step.key_for(self._context, READ_EVERYTHING, content_sent, answer.result.sandbox)
        return msgspec.structs.replace(answer.result, key=key)

    def _portable(self, step: Step) -> Step:
        assert isinstance(step, SandboxedStep)
        builds = {name: self._portable(build) for name, build in step.environment.builds.items()}
        environment = msgspec.structs.replace(step.environment, builds=builds)
        sources = {name: self._carry(source) for name, source in step.sources.items()}
        if isinstance(step, FolderStep):
            sources["source"] = self._carry(step.project)
            step = BackendStep(**{name: getattr(step, name) for name in BackendStep.__struct_fields__})
        if isinstance(step, BackendStep):
            downloads = {name: self._carry(source) for name, source in step.downloads.items()}
            step = msgspec.structs.replace(step, downloads=downloads)
        return msgspec.structs.replace(step, environment=environment, sources=sources, needs={})

    def _carry(self, source: Source) -> Source:
        if not isinstance(source, ProjectPath | Patched | ProjectView):
            return source
        if id(source) not in self._carried:
            store, sink = self._context.store, io.BytesIO()
            with store.scratch() as folder:
                source.copy_to(self._context, folder)
                if isinstance(source, ProjectView):
                    write_whole_repository(source, folder)
                content = add_tree(store, "a source", lambda writer: write_folder(writer, folder))
            layout.write_tree(store, content, sink)
            self._carried[id(source)] = Carried(source.identity(self._context), content, sink.getvalue())
        return self._carried[id(source)]
