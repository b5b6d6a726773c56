"""Ray's ports: their keys in a stack file, their `ray start` options and their usual numbers."""

OPTIONS = {
    "gcs": "port",
    "dashboard": "dashboard-port",
    "client": "ray-client-server-port",
    "nodeManager": "node-manager-port",
    "objectManager": "object-manager-port",
    "runtimeEnvAgent": "runtime-env-agent-port",
    "dashboardAgent": "dashboard-agent-listen-port",
    "dashboardAgentGrpc": "dashboard-agent-grpc-port",
    "metrics": "metrics-export-port",
}
WORKER_OPTIONS = ("min-worker-port", "max-worker-port")
# One node calls these ports on another, as well as the GCS's port and the workers'.
BETWEEN_NODES = ("nodeManager", "objectManager", "runtimeEnvAgent", "dashboardAgent", "dashboardAgentGrpc")

NODE_DEFAULTS = {"dashboardAgent": 52365, "metrics": 8080}
HEAD_DEFAULTS = {"gcs": 6379, "dashboard": 8265, "client": 10001, "serve": 8000, **NODE_DEFAULTS}
WORKER_RANGE = (10002, 19999)
