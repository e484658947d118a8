//! The listening socket, with or without TLS.

use std::{io, net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::Router;
use axum_server::tls_rustls::{RustlsConfig, from_tcp_rustls};
use tokio::net::TcpListener;

use crate::{config::HttpFlags, system::tls};

pub struct Listener {
    socket: TcpListener,
    tls: Option<RustlsConfig>,
}

impl Listener {
    pub async fn bind(flags: &HttpFlags) -> anyhow::Result<Self> {
        Self::bind_port(flags, flags.port, "--port").await
    }

    /// Returns `None` if `--metrics-port` is not set.
    pub async fn bind_for_metrics(flags: &HttpFlags) -> anyhow::Result<Option<Self>> {
        let Some(port) = flags.metrics_port else { return Ok(None) };
        Self::bind_port(flags, port, "--metrics-port").await.map(Some)
    }

    async fn bind_port(flags: &HttpFlags, port: u16, flag: &str) -> anyhow::Result<Self> {
        let tls = flags.tls_files()?.map(|(chain, key)| tls::server(chain, key)).transpose()?;
        let socket = TcpListener::bind((flags.bind, port)).await;
        let socket =
            socket.with_context(|| format!("cannot listen on {}:{port}; choose another {flag}", flags.bind))?;
        Ok(Self { socket, tls: tls.map(|tls| RustlsConfig::from_config(Arc::new(tls))) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub async fn serve(self, router: Router) -> io::Result<()> {
        match self.tls {
            Some(tls) => from_tcp_rustls(self.socket.into_std()?, tls)?.serve(router.into_make_service()).await,
            None => axum::serve(self.socket, router).await,
        }
    }
}
