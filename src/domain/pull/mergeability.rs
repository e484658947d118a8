//! Whether the forge would merge a pull request. The `mergeable` requirement depends on the answer.

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Mergeability {
    Mergeable,
    /// Only these required checks block the merge.
    AwaitsChecks(Vec<UnmetCheck>),
    /// Something other than checks blocks the merge. This is also the value when the forge was not asked.
    #[default]
    Blocked,
    /// The forge may still be computing the answer.
    Unknown,
}

/// A required check that is not known to have passed.
#[derive(Clone, Debug, PartialEq)]
pub struct UnmetCheck {
    pub name: String,
    /// True if the check may be one that the bot's token cannot read.
    pub is_hidden: bool,
}
