# Rendered by "make manifests" from chart/templates/secrets.yaml.
# The values of pods' secrets are in Secrets here. RBAC cannot select by label, so these two roles
# cover all the Secrets of this namespace, and none of any other.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egressctl-secrets
  namespace: egressctl
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
# The webhook makes each placeholder in the shape of its value.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egressctl-placeholders
  namespace: egressctl
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: egressctl-secrets
  namespace: egressctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: egressctl-secrets
subjects:
  - kind: ServiceAccount
    name: egressctl
    namespace: egressctl
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: egressctl-placeholders
  namespace: egressctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: egressctl-placeholders
subjects:
  - kind: ServiceAccount
    name: egressctl-webhook
    namespace: egressctl
---
# A pod here could mount those Secrets, or read them with one of the two accounts above.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: egressctl-secrets
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: egressctl
    resourceRules:
      - apiGroups: ["", apps, batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - pods
          - pods/ephemeralcontainers
          - replicationcontrollers
          - daemonsets
          - deployments
          - replicasets
          - statefulsets
          - jobs
          - cronjobs
  variables:
    # The pod's spec, and after an update the one that it had before.
    - name: specs
      expression: >-
        [dyn(object), dyn(oldObject)].filter(o, o != null).map(o,
          has(o.spec.jobTemplate) ? o.spec.jobTemplate.spec.template.spec :
          has(o.spec.template) ? o.spec.template.spec : o.spec)
    - name: unchanged
      expression: size(variables.specs) == 2 && variables.specs[0] == variables.specs[1]
    - name: containers
      expression: >-
        variables.specs[0].containers + variables.specs[0].?initContainers.orValue([]) +
        variables.specs[0].?ephemeralContainers.orValue([])
  validations:
    # The agent mounts those of the sinks and the proxy, and can read them all anyway.
    - expression: >-
        variables.unchanged || variables.specs[0].?serviceAccountName.orValue('') == 'egressctl' ||
        variables.specs[0].?volumes.orValue([]).all(v,
          !has(v.secret) && v.?projected.?sources.orValue([]).all(s, !has(s.secret))) &&
        variables.containers.all(c,
          c.?envFrom.orValue([]).all(e, !has(e.secretRef)) &&
          c.?env.orValue([]).all(e, !has(e.valueFrom) || !has(e.valueFrom.secretKeyRef)))
      reason: Forbidden
      message: "only egressctl's agent may use the Secrets in its namespace: run this in another"
    - expression: >-
        variables.unchanged ||
        request.userInfo.username == 'system:kube-controller-manager' ||
        request.userInfo.username.startsWith('system:serviceaccount:kube-system:') ||
        authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      reason: Forbidden
      message: "a pod in egressctl's namespace can read its Secrets, so only those who may read them can run one"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-secrets
spec:
  policyName: egressctl-secrets
  validationActions: [Deny]
