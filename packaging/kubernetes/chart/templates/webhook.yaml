apiVersion: apps/v1
kind: Deployment
metadata:
  name: egressctl-webhook
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.webhook.replicas }}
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
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.webhook.nodeSelector }}
      {{- with .Values.webhook.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- if .Values.webhook.hostNetwork }}
      hostNetwork: true
      {{- end }}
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
          image: {{ include "egressctl.image" . }}
          command: [/usr/libexec/egressctl/egressctl-webhook, $(NAMESPACE), $(POD), "{{ .Values.webhook.port }}"]
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: EGRESSCTL_RUNTIME_HANDLERS, value: {{ join " " .Values.admission.runtimeHandlers | quote }}}
            {{- with .Values.admission.imageMirrors }}
            - {name: EGRESSCTL_IMAGE_MIRRORS, value: {{ join " " . | quote }}}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.webhook.port }}}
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
          resources: {{ toJson .Values.webhook.resources }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: egressctl-webhook
  namespace: {{ .Release.Namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: egressctl-webhook
---
apiVersion: v1
kind: Service
metadata:
  name: egressctl-webhook
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    app.kubernetes.io/name: egressctl-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
# The webhook fills this in. It cannot create it, since that right cannot be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  name: egressctl-webhook
  namespace: {{ .Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: egressctl-webhook
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: egressctl-webhook
  namespace: {{ .Release.Namespace }}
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
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: egressctl-webhook}
subjects:
  - {kind: ServiceAccount, name: egressctl-webhook, namespace: {{ .Release.Namespace }}}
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
  - {kind: ServiceAccount, name: egressctl-webhook, namespace: {{ .Release.Namespace }}}
---
# Webhooks run in the order of these names, and this one must see what a mesh's has added.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-egressctl
webhooks:
  {{- include "egressctl.webhooks" (dict "verb" "mutate" "root" .) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: egressctl
webhooks:
  {{- include "egressctl.webhooks" (dict "verb" "validate" "root" .) }}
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
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:egressctl-webhook'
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
