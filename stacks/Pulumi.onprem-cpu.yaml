# Intel and AMD servers, told apart by a label from Node Feature Discovery.
# A task asks for an AMD server with resources={"amd_cpu": 1}.
config:
  rayform:target:
    kind: kubernetes
    namespace: ray-cpu
  rayform:clusters:
    cpu:
      rayVersion: 2.61.0
      head:
        runTasks: true
        cpu: 220
        memory: 800G
        nodeSelector: {feature.node.kubernetes.io/cpu-model.vendor_id: Intel}
      workers:
        amd-256:
          cpu: 256
          memory: 800G
          resources: {amd_cpu: 10}
          nodeSelector: {feature.node.kubernetes.io/cpu-model.vendor_id: AMD}
        intel-224:
          cpu: 224
          memory: 800G
          nodeSelector: {feature.node.kubernetes.io/cpu-model.vendor_id: Intel}
        amd-128:
          cpu: 128
          memory: 800G
          resources: {amd_cpu: 10}
          nodeSelector: {feature.node.kubernetes.io/cpu-model.vendor_id: AMD}
