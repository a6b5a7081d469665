apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - admission.yaml
  - daemonset.yaml
  - kubectl.yaml
  - namespace.yaml
  - rbac.yaml
  - secrets.yaml
  - wait.yaml
  - webhook.yaml
images:
  # Where you pushed the image.
  - name: egressctl
    newName: localhost/egressctl
    newTag: 0.1.0
