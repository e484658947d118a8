//! What a provider has answered when it was asked for its schemas.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use anyhow::Context;
use bytes::Bytes;
use strum::VariantArray;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// The version of the plugin protocol that a provider speaks.
#[derive(Clone, Copy, strum::Display, strum::EnumString, VariantArray)]
pub enum Protocol {
    #[strum(serialize = "5")]
    V5 = 5,
    #[strum(serialize = "6")]
    V6 = 6,
}

impl Protocol {
    pub fn schema_method(self) -> &'static str {
        match self {
            Self::V5 => "tfplugin5.Provider/GetSchema",
            Self::V6 => "tfplugin6.Provider/GetProviderSchema",
        }
    }

    /// Older providers lack this method.
    pub fn identities_method(self) -> String {
        format!("tfplugin{self}.Provider/GetResourceIdentitySchemas")
    }
}

/// Each response, by its gRPC method. On disk this is a zip file, whose checksums show any damage.
#[derive(Default)]
pub struct Recording(pub BTreeMap<String, Bytes>);

impl Recording {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut archive = ZipArchive::new(File::open(path)?)?;
        let mut recording = Self::default();
        for index in 0..archive.len() {
            let (mut entry, mut response) = (archive.by_index(index)?, Vec::new());
            entry.read_to_end(&mut response)?;
            recording.0.insert(entry.name()?.into(), response.into());
        }
        Ok(recording)
    }

    pub fn write(&self, output: impl Write) -> io::Result<()> {
        let mut archive = ZipWriter::new_stream(output);
        for (method, response) in &self.0 {
            archive.start_file(method, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
            archive.write_all(response)?;
        }
        archive.finish()?.flush()
    }

    pub fn protocol(&self) -> anyhow::Result<Protocol> {
        let is_recorded = |protocol: &Protocol| self.0.contains_key(protocol.schema_method());
        Protocol::VARIANTS.iter().copied().find(is_recorded).context("the recording has no schema")
    }
}
