# Rendered by "make manifests" from chart/templates/webhook.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: egressctl-webhook
  namespace: egressctl
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: egressctl-webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: egressctl-webhook
  namespace: egressctl
---
# The webhook fills this in. It cannot create it, since that right cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  name: egressctl-webhook
  namespace: egressctl
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: egressctl-webhook
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zz-egressctl]
    verbs: [get, list, watch, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [egressctl]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: egressctl-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: egressctl-webhook}
subjects:
  - {kind: ServiceAccount, name: egressctl-webhook, namespace: egressctl}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egressctl-webhook
  namespace: egressctl
rules:
  - apiGroups: [""]
    resources: [configmaps, pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [egressctl-webhook]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: egressctl-webhook
  namespace: egressctl
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: egressctl-webhook}
subjects:
  - {kind: ServiceAccount, name: egressctl-webhook, namespace: egressctl}
---
apiVersion: v1
kind: Service
metadata:
  name: egressctl-webhook
  namespace: egressctl
spec:
  selector:
    app.kubernetes.io/name: egressctl-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: egressctl-webhook
  namespace: egressctl
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: egressctl-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: egressctl-webhook
    spec:
      serviceAccountName: egressctl-webhook
      priorityClassName: system-cluster-critical
      nodeSelector: {"kubernetes.io/os":"linux"}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: egressctl-webhook
      containers:
        # The wait container gets the image of the container with this name.
        - name: webhook
          image: egressctl
          command: [/usr/libexec/egressctl/egressctl-webhook, $(NAMESPACE), $(POD), "10250"]
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: EGRESSCTL_RUNTIME_HANDLERS, value: "runc crun nvidia nvidia-cdi nvidia-legacy"}
          ports:
            - {name: https, containerPort: 10250}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /ready}
            periodSeconds: 2
            timeoutSeconds: 10
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"10m","memory":"32Mi"}}
---
# Webhooks run in the order of these names, and this one must see what a mesh's has added.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-egressctl
webhooks:
  - name: policy.pods.egressctl
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 15
    clientConfig:
      service: {namespace: egressctl, name: egressctl-webhook, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/policy, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
    reinvocationPolicy: IfNeeded
  - name: ceiling.pods.egressctl
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 15
    clientConfig:
      service: {namespace: egressctl, name: egressctl-webhook, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/ceiling, operator: Exists}
        - {key: egressctl/policy, operator: DoesNotExist}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
    reinvocationPolicy: IfNeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: egressctl
webhooks:
  - name: policy.pods.egressctl
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 15
    clientConfig:
      service: {namespace: egressctl, name: egressctl-webhook, path: /validate}
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/policy, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  - name: ceiling.pods.egressctl
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 15
    clientConfig:
      service: {namespace: egressctl, name: egressctl-webhook, path: /validate}
    namespaceSelector:
      matchExpressions:
        - {key: egressctl/ceiling, operator: Exists}
        - {key: egressctl/policy, operator: DoesNotExist}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
---
# With a free hand in its own configurations, the webhook could have any object sent to it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: egressctl-webhook
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  matchConditions:
    - name: by-the-webhook
      expression: request.userInfo.username == 'system:serviceaccount:egressctl:egressctl-webhook'
  validations:
    - expression: >-
        size(object.webhooks) == size(oldObject.webhooks) && object.webhooks.all(w,
          oldObject.webhooks.exists(old, w.name == old.name && w.rules == old.rules &&
            w.namespaceSelector == old.namespaceSelector && w.objectSelector == old.objectSelector &&
            w.?matchConditions == old.?matchConditions && w.failurePolicy == old.failurePolicy &&
            w.clientConfig.?service == old.clientConfig.?service))
      message: egressctl's webhook may change only its caBundle
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: egressctl-webhook
spec:
  policyName: egressctl-webhook
  validationActions: [Deny]
