{{- if .Values.createNamespace }}
# Holds the DaemonSet and the policies.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels:
    pod-security.kubernetes.io/enforce: privileged
{{- end }}
