"""Prints the jobs and drivers of the Ray cluster that it runs in, where no dashboard answers."""

from __future__ import annotations

import json

SUPERVISOR = "_ray_internal_job_actor_"


def main() -> None:
    import ray
    from ray._private import state

    ray.init(address="auto", log_to_driver=False)
    # A submitted job has a supervisor, even if its command never connects to Ray.
    actors = (actor["name"] for actor in ray.util.list_named_actors(all_namespaces=True))
    found = [name[len(SUPERVISOR) :] for name in actors if name.startswith(SUPERVISOR)]
    for job in state.jobs():
        config = job.get("Config") or {}
        is_rays_own = config.get("ray_namespace", "").startswith("_ray_internal_")
        if not (job["IsDead"] or is_rays_own or "job_submission_id" in (config.get("metadata") or {})):
            found.append(f"driver {job['JobID']}")
    print("rayform-work", json.dumps(found))


if __name__ == "__main__":
    main()
