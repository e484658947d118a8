//! Reading the files that an apply has left in its folder, and turning them into a redacted result.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Write},
    path::PathBuf,
    time::Duration,
};

use super::{
    ending::{ApplyLog, StageFacts},
    supervisor::{ApplySpec, EXIT_CODE_FILE, LOG_FILE, SPEC_FILE},
};
use crate::{
    artifacts::LogPart,
    domain::{
        base::RunId,
        decide::{ApplyEnding, ApplyOutcome},
        terraform::RootId,
    },
    engine::{
        Secrets, Workdir,
        calls::{
            context::{Context, UNSAVED_STATE},
            record::CallKind,
            replay::SavedContext,
        },
        output::{excerpt::Excerpt, lines, transcript},
        secrets::{Coverage, Redactor, StateSecrets, collect},
    },
    fault::blocking,
};

/// The group's next apply waits for this result, so a backend that does not answer must not delay it for long.
const STATE_READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Reads how the apply ended, and redacts its output. `secrets` holds the apply's credentials.
pub async fn read(workdir: &Workdir, mut secrets: Secrets, run: RunId) -> ApplyOutcome {
    let code = workdir
        .open(&workdir.scratch(EXIT_CODE_FILE))
        .and_then(io::read_to_string)
        .ok()
        .and_then(|code| code.parse().ok());
    let spec: Option<ApplySpec> = workdir.read_json(&workdir.scratch(SPEC_FILE)).ok();
    let facts = spec.as_ref().map(|spec| spec.facts(workdir.written_states().len())).unwrap_or_default();
    let dir = workdir.clone();
    let log = blocking(move || read_log(&dir)).await.unwrap_or_default();
    let ending = log.ending(code, facts);
    let why_withheld = if ending == ApplyEnding::Interrupted {
        Some("The apply was interrupted, so it may have created sensitive values that no state records.".to_owned())
    } else {
        let added = add_secrets(workdir, &mut secrets, spec.and_then(|spec| spec.context), &log, facts);
        let cause = match tokio::time::timeout(STATE_READ_TIMEOUT, added).await {
            Ok(Ok(Coverage::Complete | Coverage::Overbroad)) => None,
            Ok(Ok(Coverage::Incomplete(cause))) => Some(cause),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("The backend did not answer in time.".to_owned()),
        };
        cause.map(|cause| {
            format!("After the apply, the state could not be read to find its sensitive values:\n\n{cause}")
        })
    };
    let dir = workdir.clone();
    let text = blocking(move || {
        let redactor = Redactor::new(&secrets, &dir, run)?;
        why_withheld.map_or_else(|| show(&dir, &redactor), |cause| withhold(&dir, &redactor, &cause))
    });
    let text = text.await.unwrap_or_else(|error| format!("The apply's output cannot be read: {error}"));
    ApplyOutcome { ending, text, rescued: None }
}

fn read_log(workdir: &Workdir) -> io::Result<ApplyLog> {
    let mut log = ApplyLog::default();
    lines::for_each(BufReader::new(workdir.open(&workdir.scratch(LOG_FILE))?), |line| {
        log.read(line);
        Ok(())
    })?;
    Ok(log)
}

/// Adds the plan's secrets, and the secrets that the apply has created or read. `plan` is the plan's context.
async fn add_secrets(
    workdir: &Workdir,
    secrets: &mut Secrets,
    plan: Option<Context>,
    log: &ApplyLog,
    facts: StageFacts,
) -> io::Result<Coverage> {
    secrets.extend(Secrets::load(workdir)?);
    // An apply that an earlier release started has recorded no context, so no more secrets can be found.
    let Some(plan) = plan else { return Ok(Coverage::Complete) };
    secrets.extend(collect::from_calls(workdir, &workdir.engine_calls()?, &plan).await?);
    if log.never_began(facts) {
        return Ok(Coverage::Complete);
    }
    let expected = SavedContext::load(workdir)?.expected;
    let mut coverage = Coverage::Complete;
    for context in workdir.written_states() {
        let mut marked = match workdir.open(&context.dir.join(UNSAVED_STATE)) {
            Ok(unsaved) => StateSecrets::of_file(unsaved, &expected.sensitivity).await,
            Err(_) => StateSecrets::from_backend(workdir, &context, &expected.sensitivity).await,
        };
        if let Ok(marked) = &mut marked
            && expected.knows_the_lower_layers
            && context.dir == plan.dir
        {
            marked.remote_states.clear();
        }
        coverage = coverage.max(collect::add(secrets, workdir, &context, marked).await);
    }
    Ok(coverage)
}

/// Writes the redacted output for the run's page, and returns the excerpt for the comment.
fn show(workdir: &Workdir, redactor: &Redactor) -> io::Result<String> {
    let mut output = output_file(workdir).map(BufWriter::new);
    let mut excerpt = Excerpt::default();
    redactor.lines(BufReader::new(workdir.open(&workdir.scratch(LOG_FILE))?), |line| {
        // A full disk must not cost the comment its text.
        _ = output.as_mut().map(|file| writeln!(file, "{line}"));
        excerpt.push(line);
        Ok(())
    })?;
    Ok(excerpt.finish())
}

/// Keeps the output for operators only. Returns the apply's progress, which holds no values, and a notice of where the
/// rest is.
fn withhold(workdir: &Workdir, redactor: &Redactor, cause: &str) -> io::Result<String> {
    let progress = workdir.open(&workdir.scratch(transcript::file_name(LogPart::Apply)));
    let progress = progress.and_then(|file| redactor.excerpt(BufReader::new(file))).unwrap_or_default();
    let Ok(log) = workdir.open(&workdir.scratch(LOG_FILE)) else { return Ok(progress) };
    let notice = redactor.withhold(log, cause)?;
    writeln!(output_file(workdir)?, "{notice}")?;
    Ok(format!("{progress}\n\n{notice}").trim_start().to_owned())
}

/// Creates the file for the apply's output, which the run's page shows after the progress.
fn output_file(workdir: &Workdir) -> io::Result<File> {
    let mut file = workdir.create(&workdir.scratch(transcript::file_name(LogPart::ApplyOutput)))?;
    writeln!(file, "\n--- The whole output ---\n")?;
    Ok(file)
}

impl Workdir {
    /// Returns one context for each state that the apply stage has called the engine to write.
    fn written_states(&self) -> Vec<Context> {
        let calls = self.engine_calls().unwrap_or_default().into_iter().filter(|call| call.kind == CallKind::Write);
        let mut contexts: Vec<_> = calls.map(|call| call.context).collect();
        contexts.dedup_by(|one, other| one.has_the_values_of(other));
        contexts
    }

    /// Returns the state file that the engine left behind because it could not write to the backend, if there is one.
    pub fn unsaved_state(&self, root: &RootId) -> Option<PathBuf> {
        let dirs = self.written_states().into_iter().map(|context| context.dir).chain([self.engine_dir(root)]);
        dirs.map(|dir| dir.join(UNSAVED_STATE)).find(|file| file.symlink_metadata().is_ok_and(|found| found.is_file()))
    }
}
