apiVersion: v1
kind: Namespace
metadata:
  name: ray-cpu
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cpu
  namespace: ray-cpu
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  podSelector:
    matchLabels:
      rayform.io/cluster: cpu
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          rayform.io/cluster: cpu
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
  name: cpu
  namespace: ray-cpu
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  rayVersion: '2.61.0'
  suspend: false
  authOptions:
    mode: token
    secretName: cpu-token
  headGroupSpec:
    rayStartParams:
      memory: '800000000000'
      num-cpus: '220'
      num-gpus: '0'
      object-store-memory: '199999094784'
    template:
      metadata:
        labels:
          rayform.io/cluster: cpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 06ebd8c7a1d0
      spec:
        containers:
        - name: ray-head
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '220'
              memory: 800G
            limits:
              cpu: '220'
              memory: 800G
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
          - name: shared-mem
            mountPath: /dev/shm
          - name: ray-logs
            mountPath: /tmp/ray
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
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
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 209872Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          feature.node.kubernetes.io/cpu-model.vendor_id: Intel
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
  workerGroupSpecs:
  - groupName: amd-256
    replicas: 1
    minReplicas: 1
    maxReplicas: 1
    rayStartParams:
      memory: '800000000000'
      num-cpus: '256'
      num-gpus: '0'
      object-store-memory: '199999094784'
      resources: '''{"amd_cpu": 10}'''
    template:
      metadata:
        labels:
          rayform.io/cluster: cpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 8c2a33a9bca2
      spec:
        containers:
        - name: ray-worker
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '256'
              memory: 800G
            limits:
              cpu: '256'
              memory: 800G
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
          - name: shared-mem
            mountPath: /dev/shm
          - name: ray-logs
            mountPath: /tmp/ray
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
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
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 209872Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          feature.node.kubernetes.io/cpu-model.vendor_id: AMD
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
  - groupName: intel-224
    replicas: 1
    minReplicas: 1
    maxReplicas: 1
    rayStartParams:
      memory: '800000000000'
      num-cpus: '224'
      num-gpus: '0'
      object-store-memory: '199999094784'
    template:
      metadata:
        labels:
          rayform.io/cluster: cpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: e810429b9558
      spec:
        containers:
        - name: ray-worker
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '224'
              memory: 800G
            limits:
              cpu: '224'
              memory: 800G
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
          - name: shared-mem
            mountPath: /dev/shm
          - name: ray-logs
            mountPath: /tmp/ray
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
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
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 209872Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          feature.node.kubernetes.io/cpu-model.vendor_id: Intel
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
  - groupName: amd-128
    replicas: 1
    minReplicas: 1
    maxReplicas: 1
    rayStartParams:
      memory: '800000000000'
      num-cpus: '128'
      num-gpus: '0'
      object-store-memory: '199999094784'
      resources: '''{"amd_cpu": 10}'''
    template:
      metadata:
        labels:
          rayform.io/cluster: cpu
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: a8b1a065867f
      spec:
        containers:
        - name: ray-worker
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '128'
              memory: 800G
            limits:
              cpu: '128'
              memory: 800G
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
          - name: shared-mem
            mountPath: /dev/shm
          - name: ray-logs
            mountPath: /tmp/ray
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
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
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 209872Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          feature.node.kubernetes.io/cpu-model.vendor_id: AMD
        terminationGracePeriodSeconds: 40
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
