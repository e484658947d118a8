//! `plangate show-with-schemas`: runs the engine's `show`, and answers it in place of the providers.

use std::{
    ffi::OsString,
    fmt,
    fs::File,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use anyhow::{Context, ensure};
use serde_json::{Map, json};
use tokio::{
    net::{UnixListener, UnixStream},
    process::Command,
};

use super::{REATTACH, grpc, recording::Recording, types};

/// A provider's source address with the file of its [`Recording`]. As an argument it is `SOURCE=FILE`.
#[derive(Clone)]
pub struct RecordedProvider {
    pub(super) source: String,
    pub(super) recording: PathBuf,
}

impl fmt::Display for RecordedProvider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.source, self.recording.display())
    }
}

impl FromStr for RecordedProvider {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (source, recording) = text.split_once('=').ok_or("write SOURCE=FILE")?;
        Ok(Self { source: source.to_owned(), recording: recording.into() })
    }
}

/// `show` is the engine's command line without its last argument, which is `plan_file`.
pub async fn show_with_schemas(
    plan_file: &Path,
    providers: &[RecordedProvider],
    show: &[OsString],
) -> anyhow::Result<()> {
    let sockets = tempfile::tempdir()?;
    let mut running = Map::new();
    for (number, provider) in providers.iter().enumerate() {
        let mut recording = Recording::read(&provider.recording)?;
        let protocol = recording.protocol()?;
        // An encrypted plan is no zip file, and gets the whole schema.
        if let Ok(plan) = zip::ZipArchive::new(File::open(plan_file)?)
            && let Some(schema) = recording.0.get_mut(protocol.schema_method())
        {
            *schema = types::only_those_in(plan, schema)?.into();
        }
        let socket = sockets.path().join(number.to_string());
        tokio::spawn(serve(UnixListener::bind(&socket)?, recording.into()));
        // With `Test`, the engine does not kill this process when it has finished with the provider.
        let address = json!({
            "Protocol": "grpc", "ProtocolVersion": protocol as u8, "Pid": std::process::id(), "Test": true,
            "Addr": { "Network": "unix", "String": socket },
        });
        running.insert(provider.source.clone(), address);
    }
    let (engine, args) = show.split_first().context("the engine's command line is missing")?;
    let mut engine = Command::new(engine);
    let status = engine.args(args).arg(plan_file).env(REATTACH, serde_json::to_string(&running)?).status().await?;
    ensure!(status.success(), "the engine has ended with {status}");
    Ok(())
}

async fn serve(listener: UnixListener, recording: Arc<Recording>) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer_calls(stream, recording.clone()));
    }
}

/// An error here needs no report: the engine then fails, unless it has only tried whether the socket is there.
async fn answer_calls(stream: UnixStream, recording: Arc<Recording>) -> anyhow::Result<()> {
    let mut connection = h2::server::handshake(stream).await?;
    while let Some((request, responder)) = connection.accept().await.transpose()? {
        let response = recording.0.get(request.uri().path().trim_start_matches('/'));
        // The engine may have given this call up, and still make others.
        _ = grpc::answer(responder, response);
    }
    Ok(())
}
