# Needs no custom resource. With the Prometheus Operator, also apply ../monitoring.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
