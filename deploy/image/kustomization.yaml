# The one place that names the image. None is published: push your own (docs/operating.md), then
# set newName to its repository and replace newTag with `digest: sha256:...`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: podsonde
    newName: localhost/podsonde
    newTag: latest
