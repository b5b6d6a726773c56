# NVIDIA and AMD GPUs in one cluster, with a head that works too.
# The namespace must hold the claim nfs-pvc and the pull secret registry-credentials.
config:
  rayform:target:
    kind: kubernetes
    namespace: ray-gpu
  rayform:clusters:
    gpu:
      rayVersion: 2.61.0
      image: registry.example.com/ray-cuda:2.61.0
      pullSecrets: [registry-credentials]
      mounts:
        /models: {claim: nfs-pvc}
      head:
        runTasks: true
        cpu: 160
        memory: 300G
        gpus: 8
        runtimeClass: nvidia
        nodeSelector: {kubernetes.io/hostname: xe9680}
      workers:
        nvidia: {replicas: 2, cpu: 160, memory: 300G, gpus: 4, runtimeClass: nvidia}
        amd:
          cpu: 10
          memory: 100G
          gpus: 1
          gpuVendor: amd
          image: registry.example.com/ray-rocm:2.61.0
      expose:
        dashboard: {nodePort: 30265}
        serve: {nodePort: 30800}
