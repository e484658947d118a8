//! What a refused merge means.

use http::StatusCode;

use crate::{domain::pull::MergeRefusal, forge::client::StatusError};

/// GitHub and Gitea answer 405 to nearly every merge that they refuse, so only their message shows that the merge
/// method is the reason.
const METHOD_PHRASES: [&str; 6] = [
    "merge commits are not allowed",
    "must not contain merge commits",
    "merges are not allowed",
    "merge method",
    "can't be rebased",
    "allowed merge style",
];

pub fn refusal(error: &StatusError) -> MergeRefusal {
    let message = error.message.to_lowercase();
    if error.status != StatusCode::METHOD_NOT_ALLOWED {
        MergeRefusal::Final(error.to_string())
    } else if METHOD_PHRASES.iter().any(|phrase| message.contains(phrase)) {
        MergeRefusal::Method(error.to_string())
    } else {
        MergeRefusal::NotNow(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_of_the_method_leads_to_another_method() {
        type Expected = fn(String) -> MergeRefusal;
        for (status, message, expected) in [
            (405, "Merge commits are not allowed on this repository.", MergeRefusal::Method as Expected),
            (405, "Squash merges are not allowed on this repository.", MergeRefusal::Method),
            (405, "merge is not allowed an allowed merge style for this repository", MergeRefusal::Method),
            (405, "Base branch was modified. Review and try the merge again.", MergeRefusal::NotNow),
            (405, "Required status check \"plangate/apply\" is pending.", MergeRefusal::NotNow),
            (405, "Please try again later", MergeRefusal::NotNow),
            (409, "Head branch was modified. Review and try the merge again.", MergeRefusal::Final),
        ] {
            let error =
                StatusError { call: String::new(), status: status.try_into().unwrap(), message: message.into() };
            assert_eq!(refusal(&error), expected(error.to_string()));
        }
    }
}
