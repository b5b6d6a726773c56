apiVersion: v1
kind: Namespace
metadata:
  name: ray
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: main
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: ray-shared
spec:
  accessModes:
  - ReadWriteMany
  capacity:
    storage: 1200Gi
  persistentVolumeReclaimPolicy: Retain
  mountOptions:
  - tls
  csi:
    driver: efs.csi.aws.com
    volumeHandle: known-after-deploy
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shared
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  accessModes:
  - ReadWriteMany
  storageClassName: ''
  volumeName: ray-shared
  resources:
    requests:
      storage: 1200Gi
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: main
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  podSelector:
    matchLabels:
      rayform.io/cluster: main
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          rayform.io/cluster: main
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
---
apiVersion: v1
kind: Service
metadata:
  name: main-dashboard
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
  annotations:
    service.beta.kubernetes.io/aws-load-balancer-type: nlb
    service.beta.kubernetes.io/aws-load-balancer-cross-zone-load-balancing-enabled: 'true'
    service.beta.kubernetes.io/aws-load-balancer-internal: 'true'
    service.beta.kubernetes.io/aws-load-balancer-scheme: internal
spec:
  selector:
    rayform.io/cluster: main
    ray.io/node-type: head
  type: LoadBalancer
  ports:
  - name: dashboard
    port: 8265
    targetPort: 8265
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: main
  namespace: ray
  labels:
    app.kubernetes.io/managed-by: rayform
spec:
  rayVersion: '2.61.0'
  suspend: false
  authOptions:
    mode: token
    secretName: main-token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
  headGroupSpec:
    rayStartParams:
      memory: '8589934592'
      num-cpus: '0'
      num-gpus: '0'
      object-store-memory: '2576351232'
    template:
      metadata:
        labels:
          rayform.io/cluster: main
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: b5b295d1e1d9
      spec:
        containers:
        - name: ray-head
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '2'
              memory: 8Gi
            limits:
              cpu: '2'
              memory: 8Gi
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
          - name: RAY_SERVE_DEFAULT_HTTP_HOST
            value: '0.0.0.0'
          - name: RAY_enable_autoscaler_v2
            value: '1'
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
          - name: as-metrics
            containerPort: 44217
          volumeMounts:
          - name: shared-c39bdf
            mountPath: /shared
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
        - name: shared-c39bdf
          persistentVolumeClaim:
            claimName: shared
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 2767Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          rayform.io/pool: main.head
        tolerations:
        - key: rayform.io/pool
          operator: Exists
        terminationGracePeriodSeconds: 40
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: main
  workerGroupSpecs:
  - groupName: burst
    replicas: 0
    minReplicas: 0
    maxReplicas: 30
    rayStartParams:
      memory: '62920851456'
      num-cpus: '15'
      num-gpus: '0'
      object-store-memory: '18875416576'
    template:
      metadata:
        labels:
          rayform.io/cluster: main
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: 526818264a6f
      spec:
        containers:
        - name: ray-worker
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '15'
              memory: 60006Mi
              ephemeral-storage: 19025Mi
            limits:
              cpu: '15'
              memory: 60006Mi
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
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
          - name: shared-c39bdf
            mountPath: /shared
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
        - name: shared-c39bdf
          persistentVolumeClaim:
            claimName: shared
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 19866Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          rayform.io/pool: burst
        tolerations:
        - key: rayform.io/pool
          operator: Exists
        terminationGracePeriodSeconds: 40
        restartPolicy: Never
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: main
  - groupName: base
    replicas: 1
    minReplicas: 1
    maxReplicas: 1
    rayStartParams:
      memory: '29935796224'
      num-cpus: '7'
      num-gpus: '0'
      object-store-memory: '8980004864'
    template:
      metadata:
        labels:
          rayform.io/cluster: main
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'
          karpenter.sh/do-not-disrupt: 'true'
          rayform.io/revision: ee98b206bda4
      spec:
        containers:
        - name: ray-worker
          image: rayproject/ray:2.61.0
          resources:
            requests:
              cpu: '7'
              memory: 28549Mi
              ephemeral-storage: 9588Mi
            limits:
              cpu: '7'
              memory: 28549Mi
          env:
          - name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S
            value: '30'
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
          - name: shared-c39bdf
            mountPath: /shared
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
        - name: shared-c39bdf
          persistentVolumeClaim:
            claimName: shared
        - name: shared-mem
          emptyDir:
            medium: Memory
            sizeLimit: 9485Mi
        - name: ray-logs
          emptyDir: {}
        nodeSelector:
          rayform.io/pool: base
        tolerations:
        - key: rayform.io/pool
          operator: Exists
        terminationGracePeriodSeconds: 40
        restartPolicy: Never
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: main
