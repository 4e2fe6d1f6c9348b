apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - access.yaml
  - agent.yaml
  - collector.yaml
components:
  - ../image
labels:
  - pairs:
      app.kubernetes.io/name: podsonde
