config:
  rayform:target:
    kind: local
  rayform:clusters:
    main:
      workers:
        cpu: {replicas: 2, cpu: 1, memory: 2Gi}
