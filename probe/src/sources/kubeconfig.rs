//! Kubeconfigs.
