config:
  rayform:target:
    kind: kubernetes
    kubeconfig: kubeconfig
    namespace: rayform-released
    operator: {chart: ./chart, image: "testbed/kuberay-operator:1"}
    kueue: {chart: ./kueue}
    pools:
      small: {nodes: 2, cpu: 2, memory: 2Gi}
  rayform:teams:
    search: {quota: {small: 1}, groups: search}
