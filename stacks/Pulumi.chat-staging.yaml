# One copy of the model. An upgrade runs a second cluster for a while, so the pool can grow to two nodes.
config:
  rayform:extends: [shared/chat.yaml]
  rayform:target:
    budget: {hourly: 10}
    pools:
      l40s: {nodes: {min: 1, max: 2}}
  rayform:services:
    chat:
      cluster:
        workers:
          gpu: {replicas: 1}
