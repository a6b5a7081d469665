# Rendered by "make manifests" from chart/templates/admission.yaml.
# Refuses the pods that a policy could not hold, in the namespaces that have opted in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: egressctl
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/ephemeralcontainers]
  validations:
    - expression: "!object.spec.?hostNetwork.orValue(false)"
      message: egressctl cannot enforce a hostNetwork pod from its start, since it never reaches CNI
    - expression: >-
        [object.spec.containers, object.spec.?initContainers.orValue([]),
         object.spec.?ephemeralContainers.orValue([])].all(list, list.all(container,
           !container.?securityContext.?privileged.orValue(false)))
      message: egressctl cannot enforce a privileged container, since it can leave its cgroup
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-policy
spec:
  policyName: egressctl
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: egressctl/policy, operator: Exists}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-ceiling
spec:
  policyName: egressctl
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: egressctl/ceiling, operator: Exists}]
