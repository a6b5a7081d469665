# Rendered by "make manifests" from chart/templates/wait.yaml.
# Closes the ways round the wait container. None of them needs the webhook to be up.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: egressctl-wait
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers]
  variables:
    - name: waits
      expression: >-
        size(object.spec.?initContainers.orValue([])) > 0 &&
        object.spec.initContainers[0].name == 'egressctl-wait'
    - name: writers
      expression: >-
        (object.spec.containers.map(c, dyn(c)) + object.spec.?initContainers.orValue([]).map(c, dyn(c)) +
          object.spec.?ephemeralContainers.orValue([]).map(c, dyn(c))).filter(c,
            c.?volumeMounts.orValue([]).exists(m, m.name == 'egressctl' && !m.?readOnly.orValue(false)))
  validations:
    - expression: oldObject != null || variables.waits
      message: >-
        egressctl cannot enforce a pod unless egressctl-wait is its first init container: check that
        the MutatingWebhookConfiguration zz-egressctl is there, and that no later webhook undoes its work
    - expression: "!variables.waits || size(variables.writers) == 0"
      messageExpression: >-
        "egressctl cannot enforce a pod that can write to the volume 'egressctl': " +
        'mount it with readOnly in the container ' + variables.writers[0].name
    - expression: >-
        oldObject == null || !variables.waits ||
        object.spec.initContainers[0].image == oldObject.spec.initContainers[0].image
      message: "egressctl cannot enforce a pod whose egressctl-wait gets another image: change only your own containers"
    # kubelet starts an ephemeral container without waiting for the init containers.
    - expression: >-
        oldObject == null || !variables.waits ||
        size(object.spec.?ephemeralContainers.orValue([])) == size(oldObject.spec.?ephemeralContainers.orValue([])) ||
        oldObject.?status.?initContainerStatuses.orValue([]).exists(s,
          s.name == 'egressctl-wait' && s.?state.?terminated.?exitCode.orValue(1) == 0)
      message: "egressctl cannot enforce an ephemeral container before its pod: add it once egressctl-wait has ended"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: egressctl-wait-exec
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CONNECT]
        resources: [pods/exec]
  validations:
    - expression: object.?container.orValue('') != 'egressctl-wait'
      message: "egressctl cannot enforce a command in egressctl-wait, which runs before the pod is enforced: read its log instead"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-wait-policy
spec:
  policyName: egressctl-wait
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/policy, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-wait-ceiling
spec:
  policyName: egressctl-wait
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/ceiling, operator: Exists}
        - {key: egressctl/policy, operator: DoesNotExist}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-wait-exec-policy
spec:
  policyName: egressctl-wait-exec
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/policy, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-wait-exec-ceiling
spec:
  policyName: egressctl-wait-exec
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/ceiling, operator: Exists}
        - {key: egressctl/policy, operator: DoesNotExist}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
