{{- define "egressctl.image" -}}
{{ .Values.image.repository }}{{ with .Values.image.tag }}:{{ . }}{{ end }}
{{- end }}

{{- /* daemon.conf, or nothing if no value asks for one. */}}
{{- define "egressctl.settings" }}
{{- $sinks := .Values.sinks }}
{{- if $sinks.journal }}
journal = yes
{{- end }}
{{- with $sinks.syslog.address }}
syslog = {{ . }}
{{- end }}
{{- with $sinks.syslog.facility }}
syslog-facility = {{ . }}
{{- end }}
{{- with $sinks.otlp.endpoint }}
otlp-endpoint = {{ . }}
{{- end }}
{{- if $sinks.otlp.headersSecret }}
otlp-header-file = /etc/egressctl-chart/otlp/headers
{{- end }}
{{- if $sinks.otlp.caSecret }}
otlp-ca-file = /etc/egressctl-chart/otlp/ca.crt
{{- end }}
{{- if $sinks.otlp.certificateSecret }}
otlp-certificate-file = /etc/egressctl-chart/otlp/tls.crt
otlp-key-file = /etc/egressctl-chart/otlp/tls.key
{{- end }}
{{- with .Values.metrics }}
{{- if .enabled }}
metrics = {{ contains ":" .address | ternary (printf "[%s]" .address) .address }}:{{ .port }}
{{- end }}
{{- end }}
{{- if and .Values.proxy.url .Values.proxy.urlSecret }}
{{- fail "set proxy.url or proxy.urlSecret, not both" }}
{{- end }}
{{- with .Values.proxy.url }}
proxy = {{ . }}
{{- end }}
{{- if .Values.proxy.urlSecret }}
proxy-file = /etc/egressctl-chart/proxy/url
{{- end }}
{{- with .Values.proxy.noProxy }}
no-proxy = {{ join "," . }}
{{- end }}
{{- range $name, $value := .Values.settings }}
{{ $name }} = {{ toJson $value }}
{{- end }}
{{- end }}

{{- /* A projected volume's source, from a list of a Secret's name, a directory, and keys. */}}
{{- define "egressctl.secretFiles" }}
{{- if first . }}
              - secret:
                  name: {{ first . | quote }}
                  items:
                    {{- range slice . 2 }}
                    - {key: {{ . }}, path: {{ index $ 1 }}/{{ . }}}
                    {{- end }}
{{- end }}
{{- end }}
