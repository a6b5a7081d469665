{{- range $name, $policy := .Values.policies }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace }}
data:
  policy: {{ toJson $policy }}
{{- end }}
