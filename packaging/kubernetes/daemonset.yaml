# Rendered by "make manifests" from chart/templates/daemonset.yaml.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: egressctl
  namespace: egressctl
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
    spec:
      serviceAccountName: egressctl
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      hostNetwork: true
      hostPID: true
      # The agent takes the cluster's DNS server and domain from its own resolv.conf.
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: egressctl
          image: egressctl
          command: [egressctl, kube-agent, --node, $(NODE), --namespace, $(NAMESPACE)]
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: EGRESSCTL_RUNTIME_HANDLERS, value: "runc crun nvidia nvidia-cdi nvidia-legacy"}
            # By this, an agent that was uninstalled tells its own restart from a new installation.
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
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
            requests:
              cpu: 20m
              memory: 64Mi
          volumeMounts:
            - {name: run, mountPath: /run/egressctl}
            - {name: state, mountPath: /var/lib/egressctl}
            - {name: events, mountPath: /var/log/egressctl}
            - {name: settings, mountPath: /etc/egressctl, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup}
            - {name: pins, mountPath: /sys/fs/bpf, mountPropagation: Bidirectional}
            - {name: netns, mountPath: /var/run/netns, mountPropagation: HostToContainer}
            - {name: cni-plugins, mountPath: /opt/cni/bin}
            - {name: cni-networks, mountPath: /etc/cni/net.d}
            - {name: pod-names, mountPath: /var/log/pods, readOnly: true}
            - {name: pod-volumes, mountPath: /var/lib/kubelet/pods, mountPropagation: HostToContainer}
      volumes:
        - {name: run, hostPath: {path: /run/egressctl, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/egressctl, type: DirectoryOrCreate}}
        - {name: events, hostPath: {path: /var/log/egressctl, type: DirectoryOrCreate}}
        - {name: settings, hostPath: {path: /etc/egressctl, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        - {name: netns, hostPath: {path: /var/run/netns, type: DirectoryOrCreate}}
        - {name: cni-plugins, hostPath: {path: /opt/cni/bin, type: Directory}}
        - {name: cni-networks, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: pod-names, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: pod-volumes, hostPath: {path: /var/lib/kubelet/pods, type: Directory}}
