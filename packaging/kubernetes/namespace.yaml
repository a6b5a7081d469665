# Rendered by "make manifests" from chart/templates/namespace.yaml.
# Holds the DaemonSet and the policies.
apiVersion: v1
kind: Namespace
metadata:
  name: egressctl
  labels:
    pod-security.kubernetes.io/enforce: privileged
