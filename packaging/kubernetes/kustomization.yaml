apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - daemonset.yaml
  - rbac.yaml
  - admission.yaml
images:
  # Where you pushed the image.
  - name: egressctl
    newName: localhost/egressctl
    newTag: 0.1.0
