# Rendered by "make manifests" from chart/templates/admission.yaml.
# Refuses the pods that a policy could not hold, in the namespaces that have opted in. Each node
# refuses the same ones, in userspace/platform/kube/refusals.c.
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
  variables:
    - name: first
      expression: object.spec.?initContainers.orValue([]).map(c, dyn(c))
    - name: rest
      expression: >-
        object.spec.containers.map(c, dyn(c)) +
        object.spec.?ephemeralContainers.orValue([]).map(c, dyn(c))
    - name: containers
      expression: variables.first + variables.rest
    - name: privileged
      expression: variables.containers.filter(c, c.?securityContext.?privileged.orValue(false))
    - name: unmasked
      expression: variables.containers.filter(c, c.?securityContext.?procMount.orValue('') == 'Unmasked')
    # Runtimes fold case by Unicode's rules, so only a list of the harmless ones is safe.
    - name: known
      expression: >-
        '^(CAP_)?(AUDIT_READ|AUDIT_WRITE|BLOCK_SUSPEND|CHECKPOINT_RESTORE|CHOWN|DAC_OVERRIDE|' +
        'FOWNER|FSETID|IPC_LOCK|IPC_OWNER|KILL|LEASE|LINUX_IMMUTABLE|MKNOD|NET_ADMIN|' +
        'NET_BIND_SERVICE|NET_BROADCAST|NET_RAW|SETFCAP|SETGID|SETPCAP|SETUID|SYSLOG|SYS_CHROOT|' +
        'SYS_NICE|SYS_PACCT|SYS_PTRACE|SYS_RESOURCE|SYS_TTY_CONFIG|WAKE_ALARM)$'
    - name: capable
      expression: >-
        variables.containers.filter(c, c.?securityContext.?capabilities.?add.orValue([]).exists(
          name, !name.upperAscii().matches(variables.known)))
    - name: mesh
      expression: >-
        has(namespaceObject.metadata.labels) && 'egressctl/mesh' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['egressctl/mesh'] == 'true'
    - name: routing
      expression: >-
        (variables.first.filter(c, !variables.mesh || c.?restartPolicy.orValue('') == 'Always') +
          variables.rest).filter(c, c.?securityContext.?capabilities.?add.orValue([]).exists(
            name, name.upperAscii() in ['NET_ADMIN', 'CAP_NET_ADMIN']))
    - name: probing
      expression: >-
        variables.containers.filter(c, [c.?startupProbe, c.?livenessProbe, c.?readinessProbe,
          c.?lifecycle.?postStart, c.?lifecycle.?preStop].exists(action,
            action.?httpGet.?host.orValue('') != '' || action.?tcpSocket.?host.orValue('') != ''))
    - name: hostPaths
      expression: object.spec.?volumes.orValue([]).filter(v, has(v.hostPath))
    - name: remote
      expression: >-
        object.spec.?volumes.orValue([]).filter(v, has(v.nfs) || has(v.iscsi) || has(v.cephfs) ||
          has(v.rbd) || has(v.glusterfs) || has(v.gitRepo))
  validations:
    - expression: "!object.spec.?hostNetwork.orValue(false)"
      message: "egressctl cannot enforce a hostNetwork pod, since it never reaches CNI: remove hostNetwork"
    - expression: "!object.spec.?hostPID.orValue(false)"
      message: "egressctl cannot enforce a hostPID pod, since it can reach the node's processes: remove hostPID"
    - expression: "!object.spec.?hostIPC.orValue(false)"
      message: "egressctl cannot enforce a hostIPC pod, since it shares memory with the node's processes: remove hostIPC"
    - expression: size(variables.privileged) == 0
      messageExpression: >-
        'egressctl cannot enforce the privileged container ' + variables.privileged[0].name +
        ", since it can leave its cgroup: remove 'privileged'"
    - expression: size(variables.unmasked) == 0
      messageExpression: >-
        'egressctl cannot enforce the container ' + variables.unmasked[0].name +
        ", since an unmasked /proc exposes the node's kernel: remove procMount"
    - expression: size(variables.capable) == 0
      messageExpression: >-
        'egressctl cannot enforce the container ' + variables.capable[0].name +
        ', since with the capability ' + variables.capable[0].securityContext.capabilities.add.filter(
          name, !name.upperAscii().matches(variables.known))[0] +
        ' it could leave its sandbox: remove it from capabilities.add'
    - expression: size(variables.routing) == 0
      messageExpression: >-
        'egressctl cannot enforce the container ' + variables.routing[0].name +
        ", since with NET_ADMIN it can redirect allowed traffic: remove it, or for a mesh's " +
        'init container label the namespace egressctl/mesh=true'
    - expression: size(variables.probing) == 0
      messageExpression: >-
        'egressctl cannot enforce the container ' + variables.probing[0].name +
        ", since the node would connect to the host of its probe or hook: remove 'host'"
    - expression: size(variables.hostPaths) == 0
      messageExpression: >-
        'egressctl cannot enforce a pod with the hostPath volume ' + variables.hostPaths[0].name +
        ", since the node's files and sockets lead out of its sandbox: use a PersistentVolumeClaim"
    - expression: size(variables.remote) == 0
      messageExpression: >-
        'egressctl cannot enforce a pod with the volume ' + variables.remote[0].name +
        ', since the node would connect to its server for the pod: use a PersistentVolumeClaim'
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
      matchExpressions:
        - {key: egressctl/policy, operator: Exists}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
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
      matchExpressions:
        - {key: egressctl/ceiling, operator: Exists}
        - {key: egressctl/policy, operator: DoesNotExist}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["egressctl"]}
