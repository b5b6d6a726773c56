# Two to four copies of the model, with logs that outlive their pods.
config:
  rayform:extends: [shared/chat.yaml]
  rayform:target:
    budget: {hourly: 25}
    pools:
      l40s: {nodes: {min: 2, max: 8}}
  rayform:services:
    chat:
      cluster:
        workers:
          gpu: {replicas: {min: 2, max: 4}}
      applications:
        qwen:
          llm: {replicas: {min: 2, max: 4}}
  rayform:logs: {bucket: example-chat-logs}
