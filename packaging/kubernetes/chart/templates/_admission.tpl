{{- /* A selector cannot say "or", so each of the two labels that opt in has one. */}}
{{- define "egressctl.selects" -}}
matchExpressions:
  - {key: egressctl/{{ .label }}, operator: Exists}
  {{- if eq .label "ceiling" }}
  - {key: egressctl/policy, operator: DoesNotExist}
  {{- end }}
  - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .root.Release.Namespace | quote }}]}
{{- end }}

{{- define "egressctl.bindings" -}}
{{- range list "policy" "ceiling" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $.name }}-{{ . }}
spec:
  policyName: {{ $.name }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      {{- include "egressctl.selects" (dict "label" . "root" $.root) | nindent 6 }}
{{- end }}
{{- end }}

{{- define "egressctl.webhooks" -}}
{{- range list "policy" "ceiling" }}
  - name: {{ . }}.pods.egressctl
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 15
    clientConfig:
      service: {namespace: {{ $.root.Release.Namespace }}, name: egressctl-webhook, path: /{{ $.verb }}}
    namespaceSelector:
      {{- include "egressctl.selects" (dict "label" . "root" $.root) | nindent 6 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    {{- if eq $.verb "mutate" }}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
    reinvocationPolicy: IfNeeded
    {{- end }}
{{- end }}
{{- end }}
