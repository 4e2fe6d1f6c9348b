//! Finds the collector through a kubeconfig.
