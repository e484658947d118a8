//! Whether the forge would merge a pull request, which the requirement `mergeable` asks.

/// Whether the forge would merge the pull request.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Mergeability {
    Mergeable,
    /// Only these required checks stand in the way.
    AwaitsChecks(Vec<UnmetCheck>),
    /// Something else stands in the way. This is also the value when the forge was not asked.
    #[default]
    Blocked,
    /// The forge may still be working it out.
    Unknown,
}

/// A required check that is not known to have passed.
#[derive(Clone, Debug, PartialEq)]
pub struct UnmetCheck {
    pub name: String,
    /// True if the check may be among those that the bot's token cannot read.
    pub is_hidden: bool,
}
