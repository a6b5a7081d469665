# Rendered by "make manifests" from chart/templates/rbac.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: egressctl
  namespace: egressctl
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl
rules:
  - apiGroups: [""]
    resources: [namespaces, pods]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  # It raises the count of its own Events, and looks whether another node has written one.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: egressctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: egressctl
subjects:
  - kind: ServiceAccount
    name: egressctl
    namespace: egressctl
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egressctl
  namespace: egressctl
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: egressctl
  namespace: egressctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: egressctl
subjects:
  - kind: ServiceAccount
    name: egressctl
    namespace: egressctl
