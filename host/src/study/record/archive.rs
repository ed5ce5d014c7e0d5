//! Compressed archives, and that of the sources which this binary was built from.

use super::store::Named;
use crate::measure::checksum::sha256;
use flate2::{Compression, write::GzEncoder};
use std::io;
use std::sync::LazyLock;

static EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// Named after its contents, so a later build adds an archive and never replaces one.
pub(super) static SOURCES: LazyLock<Named> = LazyLock::new(|| {
    let bytes = pack(EMBEDDED.iter().copied()).expect("the sources have relative names");
    (format!("sources-{}.tar.gz", &sha256(&bytes)[..16]), bytes)
});

/// A `.tar.gz` whose bytes depend only on the names and contents.
pub(super) fn pack<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, bytes)?;
    }
    archive.into_inner()?.finish()
}
