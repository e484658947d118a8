//! Names of environments, and the well-known spellings of dev, stage and prod.

use super::checked_name;

/// The spellings of the well-known environment names. The first spelling in each list is the canonical one.
const WELL_KNOWN: [&[&str]; 3] =
    [&["dev", "development", "develop", "devel"], &["stage", "staging", "stg"], PROD_SPELLINGS];

pub const PROD_SPELLINGS: &[&str] = &["prod", "production", "prd"];

checked_name!(EnvName, "an environment's name", |text| {
    (!text.trim().is_empty() && !text.contains(char::is_control)).then(|| text.trim().to_lowercase())
});

impl EnvName {
    /// The canonical spelling of a well-known name, such as `prod` for `production`. Any other name is its own key.
    pub fn key(&self) -> &str {
        well_known_environment(&self.0).unwrap_or(&self.0)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.key() == other.key()
    }

    /// Every name that means this environment.
    pub fn spellings(&self) -> Vec<&str> {
        let known = WELL_KNOWN.iter().find(|spellings| spellings[0] == self.key());
        known.map_or_else(|| vec![self.as_str()], |spellings| spellings.to_vec())
    }

    pub fn is_well_known(&self) -> bool {
        well_known_environment(&self.0).is_some()
    }

    pub fn is_prod(&self) -> bool {
        self.key() == "prod"
    }
}

pub fn well_known_environment(word: &str) -> Option<&'static str> {
    let spellings =
        WELL_KNOWN.iter().find(|spellings| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(word)));
    spellings.map(|spellings| spellings[0])
}
