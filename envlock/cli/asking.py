"""Commands that only read the manifest and the lock, so that the fast path can repeat them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envlock import api
from envlock.base.files import write_atomic
from envlock.cli.fast import split_folder
from envlock.cli.output import transcribed
from envlock.cli.replies import reply_file
from envlock.workspace.watching import project_fingerprints


@contextmanager
def repeatable(offline: bool = True, reads_local_projects: bool = False) -> Iterator[api.Workspace]:
    with transcribed() as transcript, api.load(offline=offline) as workspace:
        yield workspace
        if not (reads_local_projects and workspace.has_local_projects()) and (files := project_fingerprints(workspace)):
            path, content = reply_file(str(workspace.project.path), split_folder(sys.argv[1:])[1], files, transcript)
            # A project that was never entered has no state folder, and a question does not make one.
            if Path(path).parent.is_dir():
                with suppress(OSError):
                    write_atomic(Path(path), content, durable=False)
