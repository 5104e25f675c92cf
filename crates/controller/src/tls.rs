//! TLS configuration of the HTTPS server.

use crate::Error;
use rustls::{
    CipherSuite, ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    version::{TLS12, TLS13},
};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

/// The server's TLS settings.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// A certificate and its key. Without them, a self-signed certificate is made in memory.
    pub files: Option<[PathBuf; 2]>,
    /// Refuses TLS 1.2.
    pub needs_version_13: bool,
    /// For TLS 1.2, by their IANA names. None means all.
    pub cipher_suites: Vec<String>,
    /// Key exchanges by their IANA numbers. None means all.
    pub curves: Vec<u16>,
}

impl Tls {
    /// Returns the modification times of the certificate and key files.
    pub(crate) fn read_modification_times(&self) -> Vec<Option<SystemTime>> {
        self.files.iter().flatten().map(|path| path.metadata().and_then(|file| file.modified()).ok()).collect()
    }

    pub(crate) fn config(&self) -> Result<Arc<ServerConfig>, Error> {
        let mut provider = aws_lc_rs::default_provider();
        let is_listed = |suite: CipherSuite| {
            // Go also knows the ChaCha20 suites by names without their hash.
            let name = suite.as_str().unwrap_or_default();
            self.cipher_suites.iter().any(|listed| name == listed || name.strip_suffix("_SHA256") == Some(listed))
        };
        // As in Go, `cipher_suites` does not apply to TLS 1.3.
        provider
            .cipher_suites
            .retain(|suite| self.cipher_suites.is_empty() || suite.tls13().is_some() || is_listed(suite.suite()));
        provider.kx_groups.retain(|group| self.curves.is_empty() || self.curves.contains(&group.name().into()));
        let allows_tls12 = !self.needs_version_13 && provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
        let versions = if allows_tls12 { &[&TLS13, &TLS12][..] } else { &[&TLS13] };

        let (chain, key) = self.load_certificate()?;
        let builder = ServerConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(versions);
        let config = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        config.map(Arc::new).map_err(|error| Error::Serve(format!("the TLS settings cannot be used: {error}")))
    }

    fn load_certificate(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
        let Some([certificate, key]) = &self.files else {
            let names = ["localhost", "127.0.0.1"].map(str::to_owned);
            let generated =
                rcgen::generate_simple_self_signed(names).map_err(|error| Error::Serve(error.to_string()))?;
            return Ok((vec![generated.cert.der().clone()], generated.signing_key.into()));
        };
        let to_file_error = |path: &Path, error| Error::Serve(format!("{}: {error}", path.display()));
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        Ok((
            chain.map_err(|error| to_file_error(certificate, error))?,
            PrivateKeyDer::from_pem_file(key).map_err(|error| to_file_error(key, error))?,
        ))
    }
}
