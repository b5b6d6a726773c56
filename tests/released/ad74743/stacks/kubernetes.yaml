config:
  rayform:target:
    kind: kubernetes
    kubeconfig: kubeconfig
    namespace: rayform-released
    operator: {chart: ./chart, image: "testbed/kuberay-operator:1"}
  rayform:clusters:
    main:
      tls: true
      gracefulStop: 4s
      faultTolerance: {image: "testbed/valkey:1"}
      env: {MODE: released, HF_TOKEN: set as a secret by the test}
      mounts:
        /data: {claim: data, create: {size: 1Gi, storageClass: released, retain: false}}
      head: {runTasks: true, objectStore: {size: 100Mi}}
      workers:
        cpu: {replicas: 1, memory: 1Gi, objectStore: {size: 100Mi}}
  rayform:services:
    chat:
      cluster:
        gracefulStop: 4s
        head: {runTasks: true, objectStore: {size: 100Mi}}
      applications:
        greet: {importPath: "greeter:app", workingDir: serve, route: /greet, probe: {expect: hello}}
  rayform:jobs:
    once: {entrypoint: python main.py, workingDir: job, wait: true}
    endless: {entrypoint: sleep 86400}
    leap-day:
      entrypoint: "true"
      schedule: 0 0 29 2 *
      cluster:
        head: {runTasks: true, objectStore: {size: 100Mi}}
  rayform:verify:
    smoke: false
    thresholds: {spillLimit: 10Mi}
