"""Replaces a service's replicas in place, with Serve's own rolling update.

Serve sends requests to a new replica as soon as it has started. So each new version first has a trial. It
runs as an application of its own, with one replica of each deployment and a route that no caller knows, and
must pass its probe there. Only Serve knows the code's deployments, so their settings follow from its status.
"""

import secrets
import time
from collections.abc import Callable, Collection

from rayform.dashboard.client import ConfigRefused, DashboardClient, pending_in
from rayform.dashboard.serve import FIX, Deployment, ServeStatus
from rayform.findings import RayformError, failure
from rayform.plan.serve import SENTINEL, TRIAL
from rayform.steps.provider import log
from rayform.support.nested import Json, dig
from rayform.support.polling import poll, without_repeats
from rayform.support.text import digest

# The same share of replicas that Serve replaces at a time by default.
SURGE_PERCENT = 20
# How long a replica must find no room before an old one has to give way. The autoscaler looks every 5 s.
PATIENCE_SECONDS = 20
_SETTLED = ("RUNNING", "UNHEALTHY")
_DRAIN = "graceful_shutdown_timeout_s"
# A change to any of these restarts replicas.
_OF_CODE = ("import_path", "runtime_env", "args")
_OF_REPLICAS = ("ray_actor_options", "placement_group_bundles", "max_replicas_per_node", "user_config")


def _code(application: Json) -> str:
    return digest([application.get(key) or None for key in _OF_CODE])


def _version(application: Json) -> str:
    listed = application.get("deployments", ())
    settings = {(own["name"], key, digest(own[key])) for own in listed for key in _OF_REPLICAS if key in own}
    return digest([_code(application), sorted(settings)])


def _with_settings(application: Json, settings: dict[str, Json]) -> Json:
    """`settings` are by deployment."""
    listed = {own["name"]: own for own in application.get("deployments", ())}
    listed |= {name: listed.get(name, {"name": name}) | own for name, own in settings.items()}
    return application | {"deployments": list(listed.values())}


def _fixed_at(replicas: int) -> Json:
    return {"num_replicas": replicas, "autoscaling_config": None}


def _without_probes(sentinel: Json, revision: str) -> Json:
    return sentinel | {"args": sentinel["args"] | {"revision": revision, "probes": {}, "routes": {}}}


class RollingUpdate:
    """One update of one service, and the way back from it. Each `config` ends with its sentinel."""

    def __init__(self, name: str, timeout: float, drain: float) -> None:
        self._name, self._timeout, self._drain = name, timeout, drain
        self._report = without_repeats(log)
        self._deployments: dict[str, dict[str, Deployment]] = {}
        """The deployments that each version of an application's code has been seen to have."""

    def deploy(self, dashboard: DashboardClient, config: Json) -> None:
        status = self._look(dashboard)
        live = {
            name: (app, app.deployed_app_config)
            for name, app in status.own().items()
            if app.deployed_app_config and app.status != "DELETING"
        }
        settled = {name: own for name, (app, own) in live.items() if app.status in _SETTLED}
        if any(replica.state == "RUNNING" for replica in status.replicas):
            serving = {name: self._draining(own) for name, (_, own) in live.items()}
            *applications, sentinel = config["applications"]
            changed = [new for new in applications if _version(new) != _version(settled.get(new["name"], {}))]
            for new in changed:
                self._try(dashboard, config, serving, new)
            if not changed:  # The update may still remove replicas, which must have their `drain` first.
                listed = [*serving.values(), _without_probes(sentinel, secrets.token_hex(8))]
                self._follow(
                    dashboard, lambda _: config | {"applications": listed}, lambda *_: True, {SENTINEL}
                )
        self.roll(dashboard, config)

    def _look(self, dashboard: DashboardClient) -> ServeStatus:
        status = dashboard.serve_status()
        for app in status.own().values():
            # Until an update has ended, well or not, Serve may list the deployments of the version before.
            has_failed = any(own.status == "DEPLOY_FAILED" for own in app.deployments.values())
            if app.deployed_app_config and (app.status in _SETTLED or has_failed):
                self._deployments.setdefault(_code(app.deployed_app_config), app.deployments)
        return status

    def _draining(self, application: Json, more: float = 0) -> Json:
        """An old replica gets `drain` to finish its requests, where Serve would give it 20 s."""
        known = self._deployments.get(_code(application), {})
        longest = {
            name: max(self._drain, own.deployment_config.get(_DRAIN, 0)) for name, own in known.items()
        }
        return _with_settings(
            application, {name: {_DRAIN: seconds + more} for name, seconds in longest.items()}
        )

    def _try(self, dashboard: DashboardClient, config: Json, serving: dict[str, Json], new: Json) -> None:
        """Runs the trial of one application beside those that are `serving`, in which it may make room."""
        name, word, sentinel = new["name"], secrets.token_hex(8), config["applications"][-1]
        trial, route = f"{TRIAL}{word}.{name}", new.get("route_prefix", "/")
        own_route = route and f"/{TRIAL}{word}{route}".rstrip("/")
        args = _without_probes(sentinel, word)["args"]
        if probe := sentinel["args"]["probes"].get(name):
            # A path outside the application's route would reach another application, or the old version.
            is_own = route and probe["path"].startswith(route)
            args["probes"] = {trial: probe | {"path": f"/{TRIAL}{word}{probe['path']}"}} if is_own else {}
        elif name in sentinel["args"].get("routes", {}):
            args["routes"] = {trial: own_route}
        candidate, has_made_room = new | {"name": trial, "route_prefix": own_route}, False

        def staged(status: ServeStatus) -> Json:
            if (app := status.applications.get(trial)) and app.deployments:
                self._deployments[_code(new)] = app.deployments
            least = {own["name"]: _fixed_at(1) for own in new.get("deployments", ())}
            least |= {key: _fixed_at(own.step) for key, own in self._deployments.get(_code(new), {}).items()}
            listed = [*serving.values(), _with_settings(candidate, least), sentinel | {"args": args}]
            return config | {"applications": listed}

        def make_room(status: ServeStatus, is_node_coming: bool) -> bool:
            nonlocal has_made_room
            old = self._deployments.get(_code(serving.get(name, {})), {})
            waiting = status.applications[trial].unplaced if trial in status.applications else set()
            if not waiting:
                return True
            fewer = {
                key: _fixed_at(own.target_num_replicas - own.step)
                for key, own in old.items()
                if own.target_num_replicas > own.step and (key in waiting or waiting.isdisjoint(old))
            }
            if fewer and not has_made_room:
                log(f"{self._name}: there is no spare room, so an old replica of {name} gives way")
                serving[name], has_made_room = _with_settings(serving[name], fewer), True
                return True
            if not is_node_coming:
                log(f"{self._name}: there is no room to try the new version of {name} before it gets traffic")
            return is_node_coming

        self._follow(dashboard, staged, make_room, {trial, SENTINEL})

    def roll(self, dashboard: DashboardClient, config: Json) -> None:
        """Starts each new replica before an old one stops, wherever there is room for that."""
        *applications, sentinel = config["applications"]
        if self._look(dashboard).revision == sentinel["args"]["revision"]:
            # Serve does not restart the sentinel, and so repeat the probes, unless its arguments change.
            sentinel = sentinel | {"args": sentinel["args"] | {"attempt": secrets.token_hex(4)}}
        # Nor does it try a failed deployment again, unless one of its settings changes.
        nudge = secrets.randbelow(10**6) / 10**6
        cramped: set[tuple[str, str]] = set()

        def surging(application: Json) -> Json:
            percents = {
                key: own.deployment_config["max_surge_percent"] or SURGE_PERCENT
                for key, own in self._deployments.get(_code(application), {}).items()
                if "max_surge_percent" in own.deployment_config  # An older Serve always stops first.
            }
            percents |= {key: 0 for key in percents if (application["name"], key) in cramped}
            settings = {key: {"max_surge_percent": percent} for key, percent in percents.items()}
            return _with_settings(self._draining(application, nudge), settings)

        def make_room(status: ServeStatus, is_node_coming: bool) -> bool:
            for name, app in status.own().items():
                for key in app.unplaced:
                    # Stopping the only replica would leave nothing to answer.
                    is_needed = is_node_coming and app.deployments[key].target_num_replicas == 1
                    cramped.update(() if is_needed else [(name, key)])
            return True

        self._follow(
            dashboard, lambda _: config | {"applications": [*map(surging, applications), sentinel]}, make_room
        )
        # This takes back the settings above, which restarts nothing.
        self._follow(dashboard, lambda _: config | {"applications": [*applications, sentinel]}, make_room)

    def _follow(
        self,
        dashboard: DashboardClient,
        config_for: Callable[[ServeStatus], Json],
        make_room: Callable[[ServeStatus, bool], bool],
        awaited: Collection[str] = (),
    ) -> None:
        """Keeps Serve at `config_for` its status, until the `awaited` applications run, or else all do.

        It ends early if `make_room` returns false, which is called when replicas have long found none.
        """
        title, sent, had_room_at = f"Service {self._name} is not up to date.", None, time.monotonic()
        old, deadline = (
            {own.replica_id for own in dashboard.serve_status().replicas},
            had_room_at + self._timeout,
        )
        for _ in poll(0.5):
            status = dashboard.serve_status()
            # The time limit is for each step, since a large service takes many.
            if gone := old - {own.replica_id for own in status.replicas}:
                old, deadline = old - gone, time.monotonic() + self._timeout
            config = config_for(status)
            # KubeRay sends its own configuration again when it restarts.
            if config != sent or status.revision != dig(config["applications"][-1], "args", "revision"):
                try:
                    dashboard.deploy_applications(sent := config)
                except RayformError as error:
                    fix = error.fix if isinstance(error, ConfigRefused) else FIX
                    raise failure(title, str(error), fix) from None
                status = dashboard.serve_status()
            watched = status.only(awaited) if awaited else status
            if watched.is_running and config_for(status) == sent:
                return
            if cause := watched.failure():
                raise failure(title, cause, FIX)
            if summary := watched.summary():
                self._report(f"{self._name}: {summary}")
            if not watched.has_unplaced_replica or status.is_making_room:
                had_room_at = time.monotonic()
            elif time.monotonic() - had_room_at > PATIENCE_SECONDS:
                # A replica also waits for its runtime environment, but then Ray lists no demand.
                pending, had_room_at = "\n".join(pending_in(dashboard.autoscaler_status())), time.monotonic()
                if "no node has room" in pending and not make_room(status, "a node is starting" in pending):
                    return
            if time.monotonic() > deadline:
                cause = f"time ran out with {summary}\n{watched.obstacles()}".strip()
                raise failure(title, cause, "Raise `verify.timeout`, if it only needs longer.")
