"""Index pages and wheel metadata, fetched once for all cells, ahead of need and side by side."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from envlock.context import Context
from envlock.index.pypi_metadata import Metadata
from envlock.index.pypi_pages import Link, Release, index_url, releases
from envlock.index.wheel_metadata import wheel_metadata
from envlock.lockfile.model import PypiKind
from envlock.lockfile.pypi_graph import version_of
from envlock.project.requirements.pypi import PypiRules

T = TypeVar("T")


class Offer(NamedTuple):
    release: Release
    kind: PypiKind
    location: str


class PypiCatalog:
    def __init__(self, context: Context, root: Path) -> None:
        self.context = context
        self.root = root
        self._answers: dict[object, Future[Any]] = {}
        self._asking = threading.Lock()
        # Offline there is nothing to wait for, and threads would only contend.
        self._ahead = None if context.client.offline else ThreadPoolExecutor(context.settings.network.connections)

    def once(self, key: object, work: Callable[[], T]) -> T:
        """The first thread to ask does the work, and the others wait for its answer or its error."""
        future = self._answers.get(key)
        if future is None:
            own: Future[T] = Future()
            with self._asking:
                future = self._answers.setdefault(key, own)
            if future is own:
                try:
                    own.set_result(work())
                except BaseException as error:
                    own.set_exception(error)
        return future.result()  # type: ignore[no-any-return]

    @property
    def looks_ahead(self) -> bool:
        return self._ahead is not None

    def ahead(self, work: Callable[[], object]) -> None:
        """Start what may be needed. A failure shows only if it is."""
        if self._ahead:
            with suppress(RuntimeError):
                self._ahead.submit(work)

    def close(self) -> None:
        if self._ahead:
            self._ahead.shutdown(cancel_futures=True)

    def offers(self, project: str, rules: PypiRules) -> list[Offer]:
        """Newest first. The first index that has the project owns it, and find-links add to that."""
        own = rules.index_of.get(project)
        key = ("offers", project, own or (rules.indexes, rules.find_links, rules.merge_indexes))
        return self.once(key, lambda: self._offers(project, rules, own))

    def _offers(self, project: str, rules: PypiRules, own: str | None) -> list[Offer]:
        find_links = () if own else rules.find_links
        indexes = (own,) if own else rules.indexes
        pages = [self._page(project, "links", location) for location in find_links]
        for index in indexes:
            page = self._page(project, "index", index)
            pages.append(page)
            # A page with no usable file still owns its name: it may be all that a refusal shows.
            if page is not None and not rules.merge_indexes:
                break
        filled = [page for page in pages if page]
        if len(filled) == 1:
            return filled[0]
        merged = [offer for page in filled for offer in page]
        return sorted(merged, key=lambda offer: version_of(offer.release.version) or 0, reverse=True)

    def _page(self, project: str, kind: PypiKind, location: str) -> list[Offer] | None:
        url = self.once(("url", location), lambda: index_url(self.context, location, self.root))
        found = releases(self.context, url, project, flat=kind == "links")
        return None if found is None else [Offer(release, kind, location) for release in found]

    def metadata(self, link: Link) -> Metadata:
        return self.once(link.sha256 or link.url, lambda: wheel_metadata(self.context, link))
