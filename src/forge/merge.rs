//! What a forge's answer to a merge means.

use http::StatusCode;

use super::api::Answer;
use crate::domain::pull::MergeRefusal;

/// GitHub and Gitea answer 405 to nearly every merge that they refuse, so only their words tell that the method is why.
const ABOUT_THE_METHOD: [&str; 6] = [
    "merge commits are not allowed",
    "must not contain merge commits",
    "merges are not allowed",
    "merge method",
    "can't be rebased",
    "allowed merge style",
];

pub fn outcome(answer: &Answer) -> Result<(), MergeRefusal> {
    answer.success().map_err(|fault| refusal(answer.status, fault.to_string()))
}

fn refusal(status: StatusCode, cause: String) -> MergeRefusal {
    match status {
        StatusCode::METHOD_NOT_ALLOWED if ABOUT_THE_METHOD.iter().any(|words| cause.to_lowercase().contains(words)) => {
            MergeRefusal::Method(cause)
        }
        StatusCode::METHOD_NOT_ALLOWED => MergeRefusal::NotNow(cause),
        _ => MergeRefusal::Final(cause),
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
            assert_eq!(refusal(status.try_into().unwrap(), message.to_owned()), expected(message.to_owned()));
        }
    }
}
