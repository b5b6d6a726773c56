apiVersion: v1
kind: Namespace
metadata:
  name: ray
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: train
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ray-checkpoints
spec:
  accessModes:
  - ReadWriteMany
  capacity:
    storage: 2400Gi
  persistentVolumeReclaimPolicy: Retain
  mountOptions:
  - flock
  csi:
    driver: fsx.csi.aws.com
    volumeHandle: known-after-deploy
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  accessModes:
  - ReadWriteMany
  storageClassName: ''
  volumeName: ray-checkpoints
  resources:
    requests:
      storage: 1200Gi
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: train
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  podSelector:
    matchLabels:
      rayform.io/cluster: train
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          rayform.io/cluster: train
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: kuberay-system
      podSelector:
        matchLabels:
          app.kubernetes.io/component: kuberay-operator
    ports:
    - protocol: TCP
      port: 8000
    - protocol: TCP
      port: 8265
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: train
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  rayVersion: '2.61.0'
  suspend: false
  authOptions:
    mode: token
    secretName: train-token
  headGroupSpec:
    rayStartParams:
      memory: '17179869184'
      num-cpus: '0'
      num-gpus: '0'
      object-store-memory: '5153751040'
    template:
      metadata:
        labels:
          rayform.io/cluster: train
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 5cc2344401b2
      spec:
        containers:
        - name: ray-head
          image: registry.example.com/train:1.4
          resources:
            requests:
              cpu: '4'
              memory: 16Gi
            limits:
              cpu: '4'
              memory: 16Gi
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
          - name: RAY_SERVE_DEFAULT_HTTP_HOST
            value: '0.0.0.0'
          - name: NVIDIA_VISIBLE_DEVICES
            value: void
          - name: RAY_AUTH_MODE
            value: token
          - name: RAY_USAGE_STATS_ENABLED
            value: '0'
          - name: RAY_task_events_max_num_task_in_gcs
            value: '10000'
          - name: RAY_DASHBOARD_ENABLE_PROFILING
            value: '1'
          ports:
          - name: gcs
            containerPort: 6379
          - name: dashboard
            containerPort: 8265
          - name: client
            containerPort: 10001
          - name: serve
            containerPort: 8000
          - name: metrics
            containerPort: 8080
          - name: dash-metrics
            containerPort: 44227
          volumeMounts:
          - name: checkpoints-13df7a
            mountPath: /checkpoints
          - name: shared-mem
            mountPath: /dev/shm
          - name: ray-logs
            mountPath: /tmp/ray
          startupProbe:
            httpGet:
              path: /api/healthz
              port: 52365
            timeoutSeconds: 5
            periodSeconds: 1
            failureThreshold: 630
          readinessProbe:
            httpGet:
              path: /api/healthz
              port: 52365
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 10
        volumes:
        - name: checkpoints-13df7a
          persistentVolumeClaim:
            claimName: checkpoints
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 5471Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          rayform.io/pool: train.head
        tolerations:
        - key: rayform.io/pool
          operator: Exists
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
        serviceAccountName: train
        initContainers:
        - name: open-lustre
          image: registry.example.com/train:1.4
          command:
          - chmod
          - '1777'
          - /lustre/checkpoints
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
          volumeMounts:
          - name: checkpoints-13df7a
            mountPath: /lustre/checkpoints
  workerGroupSpecs:
  - groupName: gpu
    replicas: 2
    minReplicas: 2
    maxReplicas: 2
    labels:
      ray.io/accelerator-type: H100
    rayStartParams:
      memory: '2097339695104'
      num-cpus: '191'
      num-gpus: '8'
      object-store-memory: '199999094784'
      resources: '''{"accelerator_type:H100": 1}'''
    template:
      metadata:
        labels:
          rayform.io/cluster: train
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 188fffd86424
      spec:
        containers:
        - name: ray-worker
          image: registry.example.com/train:1.4
          resources:
            requests:
              cpu: '191'
              memory: 2000179Mi
              nvidia.com/gpu: '8'
              vpc.amazonaws.com/efa: '32'
              hugepages-2Mi: 5120Mi
              ephemeral-storage: 191758Mi
            limits:
              cpu: '191'
              memory: 2000179Mi
              nvidia.com/gpu: '8'
              vpc.amazonaws.com/efa: '32'
              hugepages-2Mi: 5120Mi
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
          - name: FI_PROVIDER
            value: efa
          - name: NCCL_SOCKET_IFNAME
            value: eth0
          - name: RAY_AUTH_MODE
            value: token
          - name: RAY_USAGE_STATS_ENABLED
            value: '0'
          - name: RAY_local_fs_capacity_threshold
            value: '0.85'
          ports:
          - name: metrics
            containerPort: 8080
          volumeMounts:
          - name: checkpoints-13df7a
            mountPath: /checkpoints
          - name: shared-mem
            mountPath: /dev/shm
          - name: ray-logs
            mountPath: /tmp/ray
          startupProbe:
            httpGet:
              path: /api/healthz
              port: 52365
            timeoutSeconds: 2
            periodSeconds: 1
            failureThreshold: 630
          readinessProbe:
            httpGet:
              path: /api/healthz
              port: 52365
            timeoutSeconds: 2
            periodSeconds: 5
            failureThreshold: 10
        volumes:
        - name: checkpoints-13df7a
          persistentVolumeClaim:
            claimName: checkpoints
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 2000179Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          rayform.io/pool: h100
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        - key: rayform.io/pool
          operator: Exists
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
        serviceAccountName: train
