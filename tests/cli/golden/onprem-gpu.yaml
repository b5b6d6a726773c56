apiVersion: v1
kind: Namespace
metadata:
  name: ray-gpu
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu
  namespace: ray-gpu
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  podSelector:
    matchLabels:
      rayform.io/cluster: gpu
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          rayform.io/cluster: gpu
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
  - ports:
    - protocol: TCP
      port: 8265
  - ports:
    - protocol: TCP
      port: 8000
---
apiVersion: v1
kind: Service
metadata:
  name: gpu-dashboard
  namespace: ray-gpu
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  selector:
    rayform.io/cluster: gpu
    ray.io/node-type: head
  type: NodePort
  ports:
  - name: dashboard
    port: 8265
    targetPort: 8265
    nodePort: 30265
---
apiVersion: v1
kind: Service
metadata:
  name: gpu-serve
  namespace: ray-gpu
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  selector:
    rayform.io/cluster: gpu
    ray.io/node-type: head
  type: NodePort
  ports:
  - name: serve
    port: 8000
    targetPort: 8000
    nodePort: 30800
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: gpu
  namespace: ray-gpu
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  rayVersion: '2.61.0'
  suspend: false
  authOptions:
    mode: token
    secretName: gpu-token
  headGroupSpec:
    rayStartParams:
      memory: '300000000000'
      num-cpus: '160'
      num-gpus: '8'
      object-store-memory: '89999278080'
    template:
      metadata:
        labels:
          rayform.io/cluster: gpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 6edf558f26a7
      spec:
        containers:
        - name: ray-head
          image: registry.example.com/ray-cuda:2.61.0
          resources:
            requests:
              cpu: '160'
              memory: 300G
              nvidia.com/gpu: '8'
            limits:
              cpu: '160'
              memory: 300G
              nvidia.com/gpu: '8'
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
          - name: RAY_SERVE_DEFAULT_HTTP_HOST
            value: '0.0.0.0'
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
          - name: models-8452a4
            mountPath: /models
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
        - name: models-8452a4
          persistentVolumeClaim:
            claimName: nfs-pvc
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 94478Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          kubernetes.io/hostname: xe9680
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
        runtimeClassName: nvidia
        imagePullSecrets:
        - name: registry-credentials
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
  workerGroupSpecs:
  - groupName: nvidia
    replicas: 2
    minReplicas: 2
    maxReplicas: 2
    rayStartParams:
      memory: '300000000000'
      num-cpus: '160'
      num-gpus: '4'
      object-store-memory: '89999278080'
    template:
      metadata:
        labels:
          rayform.io/cluster: gpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 46bd01e39ec7
      spec:
        containers:
        - name: ray-worker
          image: registry.example.com/ray-cuda:2.61.0
          resources:
            requests:
              cpu: '160'
              memory: 300G
              nvidia.com/gpu: '4'
            limits:
              cpu: '160'
              memory: 300G
              nvidia.com/gpu: '4'
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
          - name: RAY_AUTH_MODE
            value: token
          - name: RAY_USAGE_STATS_ENABLED
            value: '0'
          ports:
          - name: metrics
            containerPort: 8080
          volumeMounts:
          - name: models-8452a4
            mountPath: /models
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
        - name: models-8452a4
          persistentVolumeClaim:
            claimName: nfs-pvc
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 300G
        - name: ray-logs
          emptyDir: {}
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
        runtimeClassName: nvidia
        imagePullSecrets:
        - name: registry-credentials
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
  - groupName: amd
    replicas: 1
    minReplicas: 1
    maxReplicas: 1
    rayStartParams:
      memory: '100000000000'
      num-cpus: '10'
      num-gpus: '1'
      object-store-memory: '29999759360'
    template:
      metadata:
        labels:
          rayform.io/cluster: gpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: ea634fd47b06
      spec:
        containers:
        - name: ray-worker
          image: registry.example.com/ray-rocm:2.61.0
          resources:
            requests:
              cpu: '10'
              memory: 100G
              amd.com/gpu: '1'
            limits:
              cpu: '10'
              memory: 100G
              amd.com/gpu: '1'
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
          - name: RAY_AUTH_MODE
            value: token
          - name: RAY_USAGE_STATS_ENABLED
            value: '0'
          ports:
          - name: metrics
            containerPort: 8080
          volumeMounts:
          - name: models-8452a4
            mountPath: /models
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
        - name: models-8452a4
          persistentVolumeClaim:
            claimName: nfs-pvc
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 100G
        - name: ray-logs
          emptyDir: {}
        tolerations:
        - key: amd.com/gpu
          operator: Exists
          effect: NoSchedule
        imagePullSecrets:
        - name: registry-credentials
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
