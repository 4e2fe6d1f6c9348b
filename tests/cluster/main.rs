//! The shipped manifests and image under a real kubelet.
