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
