{{- $settings := include "egressctl.settings" . | trim -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: egressctl
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: egressctl
  # The next agent is already running when the last one stops, so lookups hardly pause.
  updateStrategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 2
  template:
    metadata:
      labels:
        app.kubernetes.io/name: egressctl
      {{- with $settings }}
      # Here, a change rolls the agents, and whoever may write policies cannot make one.
      annotations:
        egressctl/daemon.conf: |
          {{- nindent 10 . }}
        {{- if $.Values.metrics.enabled }}
        # With a containerPort, the next agent could not start beside the last.
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote $.Values.metrics.port }}
        {{- end }}
      {{- end }}
    spec:
      serviceAccountName: egressctl
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      priorityClassName: system-node-critical
      nodeSelector:
        {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      hostNetwork: true
      hostPID: true
      # The agent takes the cluster's DNS server and domain from its own resolv.conf.
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: egressctl
          image: {{ include "egressctl.image" . }}
          command: [egressctl, kube-agent, --node, $(NODE), --namespace, $(NAMESPACE){{ if not .Values.trail.stdout }}, --no-trail{{ end }}]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: EGRESSCTL_RUNTIME_HANDLERS, value: {{ join " " .Values.admission.runtimeHandlers | quote }}}
            # By this, an agent that was uninstalled tells its own restart from a new installation.
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            {{- if $settings }}
            - {name: EGRESSCTL_SETTINGS, value: /etc/egressctl-chart/daemon.conf}
            {{- end }}
          # Only a privileged container gets the node's cgroup namespace.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          readinessProbe:
            exec:
              command: [egressctl, kube-agent, --ready]
            periodSeconds: 5
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: run, mountPath: /run/egressctl}
            - {name: state, mountPath: /var/lib/egressctl}
            - {name: events, mountPath: /var/log/egressctl}
            - {name: settings, mountPath: /etc/egressctl, readOnly: true}
            {{- if $settings }}
            - {name: chart-settings, mountPath: /etc/egressctl-chart, readOnly: true}
            {{- end }}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: pins, mountPath: /sys/fs/bpf, mountPropagation: Bidirectional}
            - {name: netns, mountPath: /var/run/netns, mountPropagation: HostToContainer}
            - {name: cni-plugins, mountPath: /opt/cni/bin}
            - {name: cni-networks, mountPath: /etc/cni/net.d}
            - {name: pod-names, mountPath: /var/log/pods, readOnly: true}
            - {name: pod-volumes, mountPath: /var/lib/kubelet/pods, mountPropagation: HostToContainer}
            {{- if .Values.sinks.journal }}
            - {name: journal, mountPath: /run/systemd/journal, readOnly: true}
            {{- end }}
      volumes:
        - {name: run, hostPath: {path: /run/egressctl, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/egressctl, type: DirectoryOrCreate}}
        - {name: events, hostPath: {path: /var/log/egressctl, type: DirectoryOrCreate}}
        - {name: settings, hostPath: {path: /etc/egressctl, type: DirectoryOrCreate}}
        {{- if $settings }}
        - name: chart-settings
          projected:
            defaultMode: 0400
            sources:
              - downwardAPI:
                  items:
                    - path: daemon.conf
                      fieldRef: {fieldPath: "metadata.annotations['egressctl/daemon.conf']"}
              {{- with .Values.sinks.otlp }}
              {{- include "egressctl.secretFiles" (list .headersSecret "otlp" "headers") }}
              {{- include "egressctl.secretFiles" (list .caSecret "otlp" "ca.crt") }}
              {{- include "egressctl.secretFiles" (list .certificateSecret "otlp" "tls.crt" "tls.key") }}
              {{- end }}
              {{- include "egressctl.secretFiles" (list .Values.proxy.urlSecret "proxy" "url") }}
        {{- end }}
        {{- if .Values.sinks.journal }}
        - {name: journal, hostPath: {path: /run/systemd/journal, type: Directory}}
        {{- end }}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        - {name: netns, hostPath: {path: /var/run/netns, type: DirectoryOrCreate}}
        - {name: cni-plugins, hostPath: {path: {{ .Values.directories.cniPlugins }}, type: Directory}}
        - {name: cni-networks, hostPath: {path: {{ .Values.directories.cniNetworks }}, type: DirectoryOrCreate}}
        - {name: pod-names, hostPath: {path: {{ .Values.directories.podLogs }}, type: Directory}}
        - {name: pod-volumes, hostPath: {path: {{ .Values.directories.kubelet }}/pods, type: Directory}}
