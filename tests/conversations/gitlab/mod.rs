//! Where GitLab differs from the other forges. These tests run on a fake, because GitLab is too large to run in them.

mod approvals;
mod freezes;
mod merging;
mod notes;
mod pipelines;
mod set_up;
mod states;
