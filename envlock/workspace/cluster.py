"""`build --scheduler`."""

from envlock.base.trust import OutsidePath
from envlock.build.cluster import Cluster
from envlock.build.plan import Plan
from envlock.workspace.trust import asks_of
from envlock.workspace.workspace import Workspace


def join_cluster(workspace: Workspace, plan: Plan, address: str) -> Cluster:
    """Its workers cannot ask for the user's trust, so all that they may need is asked for first."""
    for ask in asks_of(workspace.project, workspace.trust):
        if not isinstance(ask, OutsidePath):
            workspace.trust.require(ask)
    return Cluster(workspace.context, address, workspace.project.secret_urls, plan.private_steps())
