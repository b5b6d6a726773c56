config:
  rayform:target:
    kind: local
  rayform:clusters:
    main:
      tls: true
      env: {MODE: released, HF_TOKEN: set as a secret by the test}
      head: {runTasks: true, objectStore: {size: 100Mi}}
      workers:
        cpu: {replicas: 1, memory: 1Gi, objectStore: {size: 100Mi}}
  rayform:services:
    chat:
      cluster:
        head: {runTasks: true, objectStore: {size: 100Mi}}
      applications:
        greet: {importPath: "greeter:app", workingDir: serve, route: /greet, probe: {expect: hello}}
  rayform:jobs:
    once: {entrypoint: python main.py, workingDir: job, wait: true}
    leap-day:
      entrypoint: "true"
      schedule: 0 0 29 2 *
      cluster:
        head: {runTasks: true, objectStore: {size: 100Mi}}
  rayform:verify:
    smoke: false
    thresholds: {spillLimit: 10Mi}
