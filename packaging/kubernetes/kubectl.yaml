# Rendered by "make manifests" from chart/templates/kubectl.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-admin
rules:
  - apiGroups: [egressctl]
    resources: [sandboxes]
    verbs: [view, approve, reject, grant, lockdown, unlock, uninstall]
  - apiGroups: [egressctl]
    resources: [agents]
    verbs: [exec]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-approve
rules:
  - apiGroups: [egressctl]
    resources: [sandboxes]
    verbs: [view, approve, reject]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-grant
rules:
  - apiGroups: [egressctl]
    resources: [sandboxes]
    verbs: [view, grant]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-lockdown
rules:
  - apiGroups: [egressctl]
    resources: [sandboxes]
    verbs: [view, lockdown]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-unlock
rules:
  - apiGroups: [egressctl]
    resources: [sandboxes]
    verbs: [view, unlock]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-view
rules:
  - apiGroups: [egressctl]
    resources: [sandboxes]
    verbs: [view]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egressctl-connect
  namespace: egressctl
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
---
# Who may use `kubectl egressctl`. docs/kubectl.md describes these. Nothing is bound to the roles.
#
# The Role egressctl-connect allows exec in the privileged agents, and only this policy keeps its
# holders to one command. Never remove the policy or its binding while that Role is bound.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: egressctl-exec
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CONNECT]
        resources: [pods/exec]
  variables:
    # egressctl kube-request VERB NAMESPACE USER JSON
    - name: isRequest
      expression: >-
        size(object.command) == 6 && object.command[0] == 'egressctl' &&
        object.command[1] == 'kube-request' && !object.?tty.orValue(false)
    - name: scope
      expression: "object.command[3] == '*' ? '' : object.command[3]"
  validations:
    # Whoever may create pods in this namespace is root on every node already.
    - expression: >-
        variables.isRequest ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed() ||
        authorizer.group('egressctl').resource('agents').namespace(request.namespace).check('exec').allowed()
      message: only 'kubectl egressctl' may run in these pods, unless you have the ClusterRole egressctl-admin
      reason: Forbidden
    - expression: "!variables.isRequest || object.command[4] == request.userInfo.username"
      message: the request names another user than you
      reason: Forbidden
    - expression: >-
        !variables.isRequest ||
        authorizer.group('egressctl').resource('sandboxes').namespace(variables.scope).check(object.command[2]).allowed()
      message: you may not do that to the sandboxes of that namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-exec
spec:
  policyName: egressctl-exec
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: egressctl
