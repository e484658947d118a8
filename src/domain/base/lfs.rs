//! Git LFS pointers: the small texts that git keeps in place of large files.

/// A file that is larger than this is never a pointer.
pub const MAX_POINTER_BYTES: u64 = 1024;
const VERSIONS: [&str; 2] = ["https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LfsPointer {
    /// The object id is always 64 lower-case hexadecimal digits, so it is safe to use as a file name.
    oid: String,
    pub size: u64,
    /// True if an LFS extension transformed the file before it was stored. Only that extension can restore the file.
    pub needs_extension: bool,
}

impl LfsPointer {
    /// Returns `None` if `blob` is not a valid pointer. A clone leaves such a file unchanged too.
    pub fn parse(blob: &[u8]) -> Option<Self> {
        let lines = str::from_utf8(blob).ok()?.trim().lines();
        let value = |key: &str| lines.clone().find_map(|line| line.strip_prefix(key));
        let version = lines.clone().next()?.strip_prefix("version ")?;
        let oid = value("oid sha256:")?;
        let is_digest = oid.len() == 64 && oid.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        let size = value("size ")?.parse().ok()?;
        (VERSIONS.contains(&version) && is_digest).then(|| Self {
            oid: oid.to_owned(),
            size,
            needs_extension: value("ext-").is_some(),
        })
    }

    /// The SHA-256 of the content.
    pub fn oid(&self) -> &str {
        &self.oid
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_needs_all_its_fields_and_a_valid_digest() {
        let oid = "0a".repeat(32);
        let text = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 12\n");
        let plain = LfsPointer { oid: oid.clone(), size: 12, needs_extension: false };
        for (text, expected) in [
            (text.clone(), Some(plain.clone())),
            (text.replace('\n', "\r\n"), Some(plain.clone())),
            (text.replace("oid", "ext-0-crypt sha256:1\noid"), Some(LfsPointer { needs_extension: true, ..plain })),
            (text.replace(&oid, &format!("../{}", &oid[3..])), None),
            (text.replace("12", "-1"), None),
            (text.replace("v1", "v2"), None),
            (format!("A pointer looks like this:\n{text}"), None),
        ] {
            assert_eq!(LfsPointer::parse(text.as_bytes()), expected, "{text}");
        }
    }
}
