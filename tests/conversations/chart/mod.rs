//! Tests of the Helm chart in `charts/plangate`. They need Helm and Kubernetes, so only `scripts/test-chart` runs them.
//!
//! `values` and `atlantis` check what Helm renders and refuses. `releases` installs the chart in a cluster, and
//! passes pull requests through its pods.

mod alerts;
mod atlantis;
mod examples;
mod releases;
mod values;

mod cluster;
mod helm;
mod json;
mod kubelet;
