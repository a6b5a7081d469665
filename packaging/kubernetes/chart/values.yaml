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
