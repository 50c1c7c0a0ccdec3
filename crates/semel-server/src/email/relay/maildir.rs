//! A folder in place of a relay.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Offer;
use crate::email::progress::Verdict;

#[derive(Debug)]
pub(in crate::email) struct Maildir(PathBuf);

impl Maildir {
    pub(super) fn open(folder: &Path) -> anyhow::Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        for part in ["tmp", "new", "cur"] {
            builder
                .recursive(true)
                .create(folder.join(part))
                .with_context(|| format!("cannot use the maildir {}", folder.display()))?;
        }
        Ok(Self(folder.into()))
    }

    /// The file has the message's id for a name, so a repeat after a crash replaces it.
    pub(super) async fn offer(&self, offer: &Offer<'_>) -> io::Result<Vec<Verdict>> {
        let draft = self.0.join("tmp").join(format!("{}.{:x}", offer.id, rand::random::<u64>()));
        let (new, name, mime) = (self.0.join("new"), offer.id.to_owned(), offer.mime.clone());
        let write = move || {
            let mut file = File::create(&draft)?;
            let placed = file
                .write_all(&mime)
                .and_then(|()| file.sync_all())
                .and_then(|()| fs::rename(&draft, new.join(name)));
            placed.inspect_err(|_| drop(fs::remove_file(&draft)))?;
            if cfg!(unix) { File::open(new)?.sync_all() } else { Ok(()) }
        };
        tokio::task::spawn_blocking(write).await??;
        Ok(vec![Verdict::Taken; offer.recipients.len()])
    }
}
