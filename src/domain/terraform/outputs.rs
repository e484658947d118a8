//! What links a root to the layers above it: its outputs, and the SSM parameters that it writes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::base::Digest;

/// The name of an AWS SSM parameter. It is a digest, because a name can be built from a secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Parameter(Digest);

/// The type of both the resource that writes a parameter and the data source that reads one.
pub const PARAMETER_TYPE: &str = "aws_ssm_parameter";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    pub read: BTreeSet<Parameter>,
    pub written: BTreeSet<Parameter>,
}

/// Some of a state's outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputNames {
    pub named: BTreeSet<String>,
    /// True if any other output may be among them too.
    pub may_have_others: bool,
}

/// What a plan changes of the things that other roots can read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedOutputs {
    pub outputs: OutputNames,
    pub parameters: BTreeSet<Parameter>,
}

impl Parameter {
    /// A reader may give the parameter's ARN, and may add a version or a label after a colon.
    pub fn named(name: &str) -> Self {
        let name = name.split_once(":parameter/").map_or(name, |(_, name)| name);
        Self(Digest::of([name.split(':').next().unwrap_or(name).trim_start_matches('/')]))
    }
}

impl Parameters {
    pub fn includes(&self, other: &Self) -> bool {
        self.read.is_superset(&other.read) && self.written.is_superset(&other.written)
    }

    pub fn extend(&mut self, other: &Self) {
        self.read.extend(other.read.iter().cloned());
        self.written.extend(other.written.iter().cloned());
    }
}

impl OutputNames {
    pub fn any() -> Self {
        Self { named: BTreeSet::new(), may_have_others: true }
    }

    /// `None` stands for the outputs as a whole.
    pub fn insert(&mut self, name: Option<&str>) {
        match name {
            Some(name) => _ = self.named.insert(name.to_owned()),
            None => self.may_have_others = true,
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.named.extend(other.named.iter().cloned());
        self.may_have_others |= other.may_have_others;
    }

    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && !self.may_have_others
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let is_open_to = |one: &Self, other: &Self| one.may_have_others && !other.is_empty();
        !self.named.is_disjoint(&other.named) || is_open_to(self, other) || is_open_to(other, self)
    }
}

impl ChangedOutputs {
    pub fn is_empty(&self) -> bool {
        self.outputs.is_empty() && self.parameters.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_name_a_parameter_gives_the_same_one() {
        for name in ["net/vpc", "/net/vpc:3", "/net/vpc:live", "arn:aws:ssm:eu-west-1:111122223333:parameter/net/vpc"] {
            assert_eq!(Parameter::named(name), Parameter::named("/net/vpc"), "{name}");
        }
        assert_ne!(Parameter::named("/net/vpc"), Parameter::named("/net/vpc2"));
    }

    #[test]
    fn outputs_overlap_by_name_or_when_one_side_is_not_known() {
        let named = |name: &str| OutputNames { named: [name.to_owned()].into(), may_have_others: false };
        assert!(named("cidr").may_overlap(&named("cidr")));
        assert!(!named("cidr").may_overlap(&named("id")));
        assert!(named("cidr").may_overlap(&OutputNames::any()) && OutputNames::any().may_overlap(&named("cidr")));
        assert!(!OutputNames::any().may_overlap(&OutputNames::default()));
    }
}
