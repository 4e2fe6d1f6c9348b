apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../monitoring/alerts
  - constraints.yaml
  - monitoring.yaml
patches:
  - path: patches.yaml
labels:
  - pairs:
      app.kubernetes.io/name: podsonde
