config:
  rayform:target:
    kind: slurm
    ssh: login
    sshConfig: ssh_config
    setup: ["export PATH=~/venv/bin:$PATH"]
  rayform:clusters:
    main:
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
  rayform:verify:
    smoke: false
    thresholds: {spillLimit: 10Mi}
