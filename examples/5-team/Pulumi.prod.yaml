config:
  rayform:target:
    kind: kubernetes
    platform:
      stack: organization/platform/prod
      team: search
      file: ../4-platform/Pulumi.prod.yaml  # only for `rayform check`, `render` and `cost`
  rayform:clusters:
    notebooks:
      workers:
        gpu: {pool: l40s, replicas: {min: 1, max: 2}}
  rayform:jobs:
    sweep:
      entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
      priority: low
      cluster:
        workers:
          gpu: {pool: l40s, replicas: 5}  # one of the five at least is borrowed
