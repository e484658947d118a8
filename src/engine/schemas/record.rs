//! `plangate record-schema`: starts a provider as the engine would, and asks it for its schemas.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, bail};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::UnixStream,
    process::Command,
};

use super::{
    grpc,
    recording::{Protocol, Recording},
};

const HANDSHAKE: [(&str, &str); 3] = [
    // Without this public value a provider only says that it is a plugin.
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2"),
    ("PLUGIN_PROTOCOL_VERSIONS", "5,6"),
    // The provider makes its socket there, and a relative path is never too long for one.
    ("TMPDIR", "."),
];

/// Prints the [`Recording`] of the provider in `package`.
pub async fn record_schema(package: &Path) -> anyhow::Result<()> {
    let mut provider =
        Command::new(program_in(package)?).envs(HANDSHAKE).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut output = BufReader::new(provider.stdout.take().context("the provider has no output")?).lines();
    let greeting = output.next_line().await?.unwrap_or_default();
    let ["1", protocol, "unix", socket, "grpc", ..] = greeting.split('|').collect::<Vec<_>>()[..] else {
        bail!("the provider has not named its socket");
    };
    let protocol: Protocol = protocol.parse()?;
    let (client, connection) = h2::client::handshake(UnixStream::connect(socket).await?).await?;
    tokio::spawn(connection);
    let mut recording = Recording::default();
    for method in [protocol.schema_method().to_owned(), protocol.identities_method()] {
        if let Some(response) = grpc::call(&client, &method).await? {
            recording.0.insert(method, response);
        }
    }
    Ok(recording.write(io::BufWriter::new(io::stdout()))?)
}

/// With several programs in a package, the one that the engine chooses depends on the provider's name.
fn program_in(package: &Path) -> anyhow::Result<PathBuf> {
    let mut programs = package.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    programs.retain(|file| file.file_name().as_encoded_bytes().starts_with(b"terraform-provider-"));
    match &programs[..] {
        [program] => Ok(program.path()),
        _ => bail!("the package has {} programs, and not one", programs.len()),
    }
}
