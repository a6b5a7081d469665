# Where you pushed the image. For a digest, leave the tag empty and end the repository in @sha256:...
image:
  repository: localhost/egressctl
  tag: 0.1.0

# For tools that apply the output of `helm template`. Helm itself needs the namespace beforehand.
createNamespace: false

# Where the nodes keep these.
directories:
  cniPlugins: /opt/cni/bin
  cniNetworks: /etc/cni/net.d
  kubelet: /var/lib/kubelet
  podLogs: /var/log/pods

admission:
  # The handlers of the RuntimeClasses that selected pods may have. Each must use the node's kernel.
  runtimeHandlers: [runc, crun, nvidia, nvidia-cdi, nvidia-legacy]
  # Repositories to which another webhook may redirect the wait container's image.
  imageMirrors: []

webhook:
  replicas: 2
  # For an API server that cannot reach the pods' network. It needs a port that kubelet does not use.
  hostNetwork: false
  port: 10250
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}

# Names of Secrets in the release's namespace, as in [{name: registry}].
imagePullSecrets: []

# Of the agent. A selected pod waits on a node that has no agent.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
resources:
  requests: {cpu: 20m, memory: 64Mi}

# Each becomes a ConfigMap of that name, as in `python: use pypi`.
policies: {}

# The audit trail as JSON lines on each agent's standard output, for a log shipper.
trail:
  stdout: true

# The rest becomes daemon.conf; see docs/settings.md and docs/sinks.md. What is set here wins over
# a node's own /etc/egressctl/daemon.conf. A Secret is in the release's namespace.

sinks:
  journal: false
  syslog:
    address: ""  # tcp://IP[:PORT] or udp://IP[:PORT]
    facility: ""
  otlp:
    endpoint: ""
    headersSecret: ""  # its key `headers` has a "Name: value" on each line
    caSecret: ""  # its key `ca.crt` has the authorities to trust
    certificateSecret: ""  # its keys `tls.crt` and `tls.key` are a client certificate

# On the node's own network, with no authentication.
metrics:
  enabled: false
  address: 0.0.0.0
  port: 9464

proxy:
  url: ""  # with no password
  urlSecret: ""  # or else this Secret's key `url`, which may have one
  noProxy: []

# Any of rotate-size, keep-files, keep-for, event-rate, event-burst, address-floor, address-quota,
# otlp-batch and otlp-timeout.
settings: {}
