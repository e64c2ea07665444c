# default-scheduler: a DaemonSet beside the control plane's own kube-scheduler, which you then wire.
# second-scheduler:  a stock kube-scheduler with the extender as its sidecar, for managed clusters.
mode: default-scheduler

image:
  repository: tabu-extender  # build the Dockerfile and push it to a registry of yours
  tag: ""                    # default: the chart's appVersion
  pullSecrets: []

# The config file; see docs/reference.md. The right to evict is granted only if evictFor is set.
config:
  daemons:
    evictFor: []

port: 8888
probePort: 8889
resources:
  requests: {cpu: 200m, memory: 256Mi}
  limits: {memory: 1Gi}
priorityClassName: system-cluster-critical

defaultScheduler:
  # Where to find the API server without kube-proxy. Default: the `kubernetes` Service's address.
  apiServer: {host: "", port: 6443}

secondScheduler:
  name: tabu-scheduler
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""                  # default: the cluster's version
  replicas: 2
  nodeSelector: {}
  tolerations: []
  resources:
    requests: {cpu: 200m, memory: 256Mi}

# Admission policies, with no webhook server. The first two need MutatingAdmissionPolicy.
policies:
  routeNamespaces: []        # send these namespaces' pods to the second scheduler
  daemonPriorityClass: ""    # give this class to DaemonSet pods that name none
  restrictNodeName:          # refuse pods created with spec.nodeName
    enabled: false
    allowed: []              # users and groups that may; kubelets always may

# A PodMonitor and PrometheusRule for the Prometheus Operator, and a Grafana dashboard.
monitoring:
  enabled: false
  labels: {}
