//! Who owns a run, and whether they are alive.
//!
//! An open store holds a lock on a file of its own, and writes that file's name into the runs it owns. The system
//! frees the lock when the process dies, so no lease has to run out, and a stopped process stays the owner.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use foldhash::HashSet;

use super::file::create_private_folder;
use crate::journal::lock;

pub(super) struct Owners {
    folder: PathBuf,
    token: String,
    /// Created with the first claim, so that looking at a store leaves nothing behind.
    lock_file: Mutex<Option<File>>,
    /// The runs that this store owns now. It outranks the file, where a release may have failed to be written.
    mine: Mutex<HashSet<i64>>,
}

/// This process's hold on one run.
pub(super) struct Ownership {
    owners: Arc<Owners>,
    run: i64,
}

impl Owners {
    pub(super) fn beside(store: &Path) -> Self {
        let mut folder = store.as_os_str().to_owned();
        folder.push("-owners");
        let token = uuid::Uuid::new_v4().simple().to_string();
        Self { folder: folder.into(), token, lock_file: Mutex::default(), mine: Mutex::default() }
    }

    /// What to write into a run to own it. The lock is taken before anyone can read this.
    pub(super) fn token(&self) -> io::Result<&str> {
        let mut held = lock(&self.lock_file);
        if held.is_none() {
            create_private_folder(&self.folder)?;
            let file = File::create_new(self.folder.join(&self.token))?;
            file.lock()?;
            *held = Some(file);
        }
        Ok(&self.token)
    }

    pub(super) fn own(self: &Arc<Self>, run: i64) -> Ownership {
        lock(&self.mine).insert(run);
        Ownership { owners: self.clone(), run }
    }

    pub(super) fn is_owned(&self, run: i64, owner: Option<&str>) -> io::Result<bool> {
        // The token comes from the store, and must not be able to name any other file.
        let Some(token) = owner.filter(|token| uuid::Uuid::try_parse(token).is_ok()) else {
            return Ok(false);
        };
        if token == self.token {
            return Ok(lock(&self.mine).contains(&run));
        }
        let path = self.folder.join(token);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            file => file?,
        };
        // A shared lock, so that two who look at once do not take each other for the owner.
        match file.try_lock_shared() {
            Ok(()) => {
                let _ = fs::remove_file(path);
                Ok(false)
            }
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if lock(&self.lock_file).take().is_some() {
            // If this fails, the next to look finds the file unlocked and removes it.
            let _ = fs::remove_file(self.folder.join(&self.token));
        }
    }
}

impl Ownership {
    pub(super) fn run(&self) -> i64 {
        self.run
    }

    pub(super) fn token(&self) -> &str {
        &self.owners.token
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        lock(&self.owners.mine).remove(&self.run);
    }
}
