//! Child processes that do not outlive their owner.
//!
//! On Unix each child joins a process group led by a watchdog: a shell that waits on a pipe whose other end only
//! we hold. However we die, the kernel closes the pipe, and the watchdog kills the group, grandchildren included.
//! `PR_SET_PDEATHSIG` would reach only the child, only on Linux, and fires when a *thread* ends.

use std::io;

use tokio::process::{Child, Command};

/// Kills a child's whole process group when dropped.
pub(crate) struct Group {
    #[cfg(unix)]
    watchdog: Child,
}

/// Starts `command` in a group of its own. Without process groups, only the child itself dies on drop.
pub(crate) fn spawn(command: &mut Command) -> io::Result<(Child, Group)> {
    // The watchdog comes first, so that the child is not unwatched for a moment.
    let group = Group::around(command)?;
    Ok((command.kill_on_drop(true).spawn()?, group))
}

#[cfg(unix)]
impl Group {
    fn around(command: &mut Command) -> io::Result<Self> {
        use std::process::Stdio;

        const SCRIPT: &str = "trap '' HUP INT QUIT TERM TSTP TTIN TTOU; read -r line; kill -s KILL 0";
        let watchdog = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "pae-watchdog"])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| io::Error::other(format!("its watchdog needs /bin/sh: {error}")))?;
        let group = Self { watchdog };
        let leader = group.leader().ok_or_else(|| io::Error::other("its watchdog has no process id"))?;
        command.process_group(leader.as_raw_nonzero().get());
        Ok(group)
    }

    /// The watchdog is never waited for, so its id cannot pass to another process while we hold it.
    fn leader(&self) -> Option<rustix::process::Pid> {
        rustix::process::Pid::from_raw(self.watchdog.id()?.try_into().ok()?)
    }
}

#[cfg(not(unix))]
impl Group {
    fn around(_: &mut Command) -> io::Result<Self> {
        Ok(Self {})
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self.leader() {
            // This fails only if the group is gone already.
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
    }
}
