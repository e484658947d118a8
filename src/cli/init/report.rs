//! What `plangate init` says once it has written the file.

use std::{path::Path, sync::Arc};

use crate::{
    config::{AtlantisSettings, Permissions},
    domain::{
        base::{EnvName, Repo},
        rules::{Difference, Environment, FlagProblem, environment_of},
        terraform::{RootId, RulesRoot},
    },
};

pub struct Report<'a> {
    text: String,
    /// The written file, as a word of a shell command.
    file: String,
    repo: Option<&'a Repo>,
}

impl<'a> Report<'a> {
    pub fn new(output: &Path, repo: Option<&'a Repo>) -> Self {
        let path = output.display().to_string();
        let text = format!("Wrote {path} for {}.\n", repo.map_or("all repositories", Repo::as_str));
        Self { text, file: shlex::try_quote(&path).unwrap_or_default().into_owned(), repo }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// A section without lines is left out.
    fn section(&mut self, title: &str, lines: impl IntoIterator<Item = String>) {
        let lines: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
        if !lines.is_empty() {
            self.text += &format!("\n{title}:\n{lines}");
        }
    }

    pub fn environments(&mut self, roots: &[RulesRoot], listed: &[Arc<Environment>]) {
        let found: Vec<_> = roots.iter().map(|root| (root, environment_of(root, listed))).collect();
        let roots_in = |name: Option<&EnvName>| {
            let members = found.iter().filter(|(_, own)| own.as_ref().map(|own| &own.name) == name);
            members.map(|(root, _)| root.id.to_string()).collect::<Vec<_>>()
        };
        for environment in listed {
            let protected = if environment.protected { ", protected" } else { "" };
            let after: String = environment.after.iter().map(|earlier| format!(", after {earlier}")).collect();
            self.section(&format!("{}{protected}{after}", environment.name), roots_in(Some(&environment.name)));
        }
        self.section("In no environment, until you add them to the `dirs` of one", roots_in(None));
        if !listed.iter().any(|environment| environment.protected) {
            self.text += "\nNothing is protected yet. List your production roots in an environment named prod.\n";
        }
    }

    pub fn missing_projects<'p>(&mut self, projects: impl Iterator<Item = &'p RootId>) {
        self.section("These projects cannot plan until their `dir` exists", projects.map(ToString::to_string));
    }

    pub fn permissions(&mut self, permissions: &Permissions) {
        let overrides = permissions.overrides.iter().map(|key| format!("set {key}"));
        let workflows = permissions.custom_workflows.then(|| "define workflows, which run any command".to_owned());
        self.section("Your atlantis.yaml needs it, so the file lets a pull request", overrides.chain(workflows));
    }

    pub fn start_problems(&mut self, problems: &[FlagProblem]) {
        let describe = |problem: &FlagProblem| match problem {
            FlagProblem::Unknown(flag) => {
                format!("- --{flag} is unknown: remove it. `plangate server --help` lists the flags.")
            }
            FlagProblem::Refused { flag, reason } => format!("- --{flag} is refused: {reason}."),
            FlagProblem::Missing { flag, needed_by } => {
                format!("- --{needed_by} needs --{flag}, which is not among the settings that init read: set it.")
            }
        };
        self.section("Change these first, or the server will not start", problems.iter().map(describe));
    }

    pub fn differences(&mut self, differences: &[Difference]) {
        self.section("Different from Atlantis", differences.iter().map(|one| format!("- {}", describe(*one))));
    }

    pub fn without_effect(&mut self, atlantis: &AtlantisSettings, keys: &[&str]) {
        let flags = atlantis.ignored_flags().map(|(flag, reason)| format!("- --{flag}: {reason}."));
        let variables = atlantis.unread_variables.iter().map(|name| format!("- {name}: plangate has no such flag."));
        let keys = keys.iter().map(|key| format!("- {key} in repos.yaml: see atlantis-compat.md."));
        self.section("These have no effect", flags.chain(variables).chain(keys));
    }

    pub fn first_steps(&mut self) {
        let allowlist = self.repo.map_or("HOST/OWNER/NAME", Repo::as_str);
        self.steps([
            "Give the bot an account and a token: `plangate server --help` has the flags for GitHub, GitLab and Gitea."
                .to_owned(),
            format!(
                "With those flags, run `plangate doctor --repo-config {} --repo-allowlist {allowlist}`, and then \
                 `plangate server` in the same way.",
                self.file
            ),
            "Send the repository's webhooks to the server's /events, and open a pull request.".to_owned(),
        ]);
    }

    pub fn steps_from_atlantis(&mut self, atlantis: &AtlantisSettings) {
        let in_place_of = if atlantis.flags.is_on("repo-config-json") { " in place of --repo-config-json" } else { "" };
        self.steps([
            "Apply or discard the open plans, because Atlantis's plans and locks do not carry over.".to_owned(),
            format!(
                "With Atlantis's settings and `--repo-config {}`{in_place_of}, run `plangate doctor`, and then \
                 `plangate server`. Atlantis cannot read this file.",
                self.file
            ),
            "Have the webhook send pushes and reviews too, and comment `atlantis plan` on open pull requests."
                .to_owned(),
        ]);
    }

    pub fn steps_on_a_running_server(&mut self) {
        self.steps([
            "Copy the file to the server, and send that SIGHUP.".to_owned(),
            "Check that --repo-allowlist has the repository, and send its webhooks to the server's /events.".to_owned(),
        ]);
    }

    fn steps(&mut self, later: impl IntoIterator<Item = String>) {
        let repo = self.repo.map(|repo| format!(" --repo {repo}")).unwrap_or_default();
        let review =
            format!("Review the file. After an edit, run `plangate validate --repo-config {}{repo}`.", self.file);
        self.section(
            "Next",
            (1..).zip([review].into_iter().chain(later)).map(|(number, step)| format!("{number}. {step}")),
        );
    }
}

fn describe(difference: Difference) -> &'static str {
    match difference {
        Difference::ApprovalIsRequired => {
            "An apply needs an approval, given after the plan. `apply_requirements: []` lifts that, except where \
             protected."
        }
        Difference::ApprovalIsForAPlan => {
            "An approval counts only if it was given after the plan, by someone who did not write or push the change."
        }
        Difference::ProtectedNeedsApproval => {
            "A protected environment needs an approval, although your apply_requirements ask for none."
        }
        Difference::PlansTakeNoLock => {
            "Plans take no lock. An apply keeps other pull requests' applies off its state until the merge."
        }
        Difference::BaseIsMergedIn => {
            "A pull request is planned merged into its base. --checkout-strategy=branch plans the branch alone."
        }
        Difference::BranchMustHaveBase => "A root whose branch lacks the base's changes to it cannot be applied.",
        Difference::OnlyDefaultBranchApplies => {
            "Only pull requests into the default branch can apply. `branch` in repos.yaml allows others."
        }
        Difference::InputsArePlanned => {
            "Without when_modified, a change to any file that a root reads plans it. A deleted root gets a destroy \
             plan."
        }
        Difference::PlansAreParallel => "Roots are planned in parallel. --parallel-plan=false turns that off.",
        Difference::OrderIsForApplies => "execution_order_group orders applies, and not plans.",
        Difference::PlansAreAlwaysShown => "Plans are always shown, in spite of silence_pr_comments.",
        Difference::FailedHookStops => {
            "A failed pre-workflow hook stops the command, unless you give --fail-on-pre-workflow-hook-error=false."
        }
        Difference::HooksRunRepeatedly => {
            "Pre-workflow hooks can run several times for one command. init ran none, so it saw no roots that they \
             make."
        }
        Difference::ScriptsAreSandboxed => {
            "Scripts cannot use sudo or write to PATH, and what they write to ~ reaches no later run."
        }
        Difference::StateEditsNeedApproval => {
            "import and state are shown first, and then approved and applied like a plan."
        }
        Difference::ApiSkipsProtected => "/api/apply never applies in a protected environment.",
        Difference::HcpMustRunLocally => {
            "HCP Terraform workspaces must use local execution, or they cannot save a plan."
        }
        Difference::ConftestIsNotDownloaded => "conftest is not downloaded: install it on the server.",
        Difference::PagesNeedSignIn => {
            "The web pages open only from the links in comments, until you set up a sign-in."
        }
        Difference::StatusesAreRenamed => {
            "The statuses are plangate/plan and plangate/apply. If a branch requires Atlantis's, give \
             --vcs-status-name=atlantis."
        }
    }
}
