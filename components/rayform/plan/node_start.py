"""How the `local` and `slurm` targets start a Ray node on a machine that it shares with others."""

from rayform.plan import ports

# The head's ports that others must be told, so they are chosen before it starts.
HEAD_PORTS = ("gcs", "dashboard", "client", "dashboardAgent")
# Without this, the dashboard gives no stack or flame graph. It is set only where a token guards that.
PROFILING = "RAY_DASHBOARD_ENABLE_PROFILING"


def options(own: dict[str, str]) -> dict[str, str]:
    """The `ray start` options for a group with these of its own. Port 0 lets the system choose a free one."""
    return dict.fromkeys((*ports.WORKER_OPTIONS, ports.OPTIONS["dashboardAgent"]), "0") | own


def env(group: str, own: dict[str, str]) -> dict[str, str]:
    """The variables of a node. The gate reads the node's group from them."""
    profiling = {PROFILING: "1"} if group == "head" and own.get("RAY_AUTH_MODE") == "token" else {}
    return profiling | own | {"RAY_NODE_TYPE_NAME": group}
