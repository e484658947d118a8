//! The artifact format, version 1.
//!
//! `PLANGATE`, the version byte, the key's id (8 bytes) and a nonce (19), then chunks of 64 KiB under
//! XChaCha20-Poly1305 in the STREAM construction. The last chunk is the first that is not full. Every chunk
//! authenticates the header and the artifact's name, so one artifact cannot stand in for another.

use std::{
    io,
    io::{Cursor, ErrorKind, Read, Write},
};

use aead_stream::{DecryptorBE32, EncryptorBE32, aead::Payload};
use chacha20poly1305::XChaCha20Poly1305;

use super::{Key, Keyring};

const MAGIC: &[u8; 8] = b"PLANGATE";
const VERSION: u8 = 1;
const NONCE: usize = 19;
const CHUNK: usize = 64 << 10;
const TAG: usize = 16;

fn header(key: &Key, nonce: &[u8; NONCE]) -> Vec<u8> {
    [&MAGIC[..], &[VERSION], &key.id(), nonce].concat()
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause)
}

pub struct Encryptor<W> {
    stream: EncryptorBE32<XChaCha20Poly1305>,
    context: Vec<u8>,
    pending: Vec<u8>,
    output: W,
}

impl<W: Write> Encryptor<W> {
    pub fn new(key: &Key, name: &str, mut output: W) -> io::Result<Self> {
        let mut nonce = [0; NONCE];
        getrandom::fill(&mut nonce).map_err(io::Error::other)?;
        let header = header(key, &nonce);
        output.write_all(&header)?;
        let stream = EncryptorBE32::new(&key.bytes().into(), &nonce.into());
        Ok(Self { stream, context: [&header, name.as_bytes()].concat(), pending: Vec::new(), output })
    }

    pub fn finish(mut self) -> io::Result<W> {
        let last = self.stream.encrypt_last(Payload { msg: &self.pending, aad: &self.context });
        self.output.write_all(&last.map_err(|_| invalid("the file is too large to encrypt"))?)?;
        Ok(self.output)
    }
}

impl<W: Write> Write for Encryptor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK - self.pending.len());
        self.pending.extend(&bytes[..taken]);
        if self.pending.len() == CHUNK {
            let chunk = self.stream.encrypt_next(Payload { msg: &self.pending, aad: &self.context });
            self.output.write_all(&chunk.map_err(|_| invalid("the file is too large to encrypt"))?)?;
            self.pending.clear();
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

pub struct Decryptor<R> {
    pub key_id: [u8; 8],
    /// The cipher's state, or `None` after the last chunk.
    stream: Option<DecryptorBE32<XChaCha20Poly1305>>,
    context: Vec<u8>,
    plain: Cursor<Vec<u8>>,
    input: R,
}

impl<R: Read> Decryptor<R> {
    pub fn new(keys: &Keyring, name: &str, mut input: R) -> io::Result<Self> {
        let mut magic = [0; 8];
        let mut version = [0];
        let mut key_id = [0; 8];
        let mut nonce = [0; NONCE];
        for field in [&mut magic[..], &mut version, &mut key_id, &mut nonce] {
            input.read_exact(field).map_err(|_| invalid("the stored file is truncated"))?;
        }
        if (&magic, version) != (MAGIC, [VERSION]) {
            return Err(invalid("the stored file is not in a format that this version of plangate knows"));
        }
        let key = keys
            .find(key_id)
            .ok_or_else(|| invalid("the stored file was encrypted with a key that this server does not have"))?;
        let stream = Some(DecryptorBE32::new(&key.bytes().into(), &nonce.into()));
        Ok(Self {
            key_id,
            stream,
            context: [&header(key, &nonce), name.as_bytes()].concat(),
            plain: Cursor::default(),
            input,
        })
    }
}

impl<R: Read> Read for Decryptor<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.plain.position() == self.plain.get_ref().len() as u64
            && let Some(mut stream) = self.stream.take()
        {
            let mut encrypted = Vec::new();
            self.input.by_ref().take((CHUNK + TAG) as u64).read_to_end(&mut encrypted)?;
            let payload = Payload { msg: &encrypted, aad: &self.context };
            let plain = if encrypted.len() == CHUNK + TAG {
                stream.decrypt_next(payload).inspect(|_| self.stream = Some(stream))
            } else {
                stream.decrypt_last(payload)
            };
            self.plain = Cursor::new(plain.map_err(|_| invalid("the file has been changed since it was stored"))?);
        }
        self.plain.read(into)
    }
}
