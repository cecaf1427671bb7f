"""The files that an answer about a project comes from, for the fast path to compare."""

from contextlib import suppress

from envlock.base.files import read_text
from envlock.base.settings import settings_path
from envlock.env.entrance import fingerprint_of
from envlock.project.pixi import name_maps
from envlock.workspace.workspace import Workspace


def project_fingerprints(workspace: Workspace) -> dict[str, bytes] | None:
    """None if the manifest or the lock was edited since it was read."""
    project = workspace.project
    texts = {project.path: project.text, project.lock_path: workspace.lock_text}
    paths = [*map(str, [*texts, settings_path(), *filter(None, name_maps(project.workspace, project.root))])]
    if any(len(each.requests) > 1 or each.axes.keys() & {"cuda", "rocm"} for each in project.environments.values()):
        from envlock.env.gpus import TELLTALES

        paths += TELLTALES
    with suppress(OSError):
        found = {path: fingerprint_of(path) for path in paths}
        if all(read_text(path) == text for path, text in texts.items()):
            return found
    return None
