//! Confines a program's writes and TCP, with Landlock. Reading is not confined.

use std::path::{Path, PathBuf};

use tokio::process::Command;

pub(super) struct Sandbox {
    writable: Vec<PathBuf>,
    network: bool,
    support: Support,
}

/// How much the system can enforce.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
enum Support {
    Nothing,
    WritesExceptTruncation,
    Writes,
    WritesAndTcp,
}

impl Sandbox {
    pub(super) fn new(writable: Vec<PathBuf>, network: bool) -> Self {
        Self { writable, network, support: system::support() }
    }

    /// What was asked for and cannot be enforced here.
    pub(super) fn gap(&self) -> Option<&'static str> {
        match self.support {
            Support::Nothing => {
                Some("Landlock is not available here, so programs can write anywhere and use TCP")
            }
            Support::WritesExceptTruncation => {
                Some("Landlock before Linux 6.2 cannot stop programs from emptying files or using TCP")
            }
            Support::Writes if !self.network => {
                Some("Landlock before Linux 6.7 cannot stop programs from using TCP")
            }
            Support::Writes | Support::WritesAndTcp => None,
        }
    }

    /// Lets `command` write only to `folders` and to what the user added.
    pub(super) fn confine(&self, command: &mut Command, folders: [&Path; 2]) -> Result<(), String> {
        if self.support == Support::Nothing {
            return Ok(());
        }
        // A rule needs its folder to exist, and the program could not make it from inside.
        for folder in self.writable.iter().filter(|path| !path.exists()) {
            std::fs::create_dir_all(folder)
                .map_err(|error| format!("cannot make {} of `writable`: {error}", folder.display()))?;
        }
        let writable = self.writable.iter().map(PathBuf::as_path).chain(folders);
        system::restrict(command, writable, self.network)
    }

    /// Names the settings, if this output of a failed program reads like a denial.
    pub(super) fn hint(&self, output: &str) -> Option<String> {
        let output = output.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let denied = says(&["permission denied", "access denied", "eacces", "not permitted", "cross-device"]);
        // Many clients hide the reason why they could not connect.
        let offline =
            says(&["failed to connect", "couldn't connect", "could not connect", "unable to connect"]);
        let writes = (denied && self.support > Support::Nothing)
            .then_some(" Writes outside the workspace need the folder in `writable` in [shell].");
        let tcp = ((denied || offline) && !self.network && self.support == Support::WritesAndTcp)
            .then_some(" TCP, also on loopback, needs `network = true` in [shell].");
        let advice: String = writes.into_iter().chain(tcp).collect();
        (!advice.is_empty()).then(|| format!("The sandbox may have caused this.{advice}"))
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::{io, path::Path};

    use landlock::{
        ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, RulesetError, path_beneath_rules,
    };
    use tokio::process::Command;

    use super::Support;

    const HARMLESS_DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

    pub(super) fn support() -> Support {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        if strict().handle_access(AccessNet::ConnectTcp).is_ok() {
            Support::WritesAndTcp
        } else if strict().handle_access(AccessFs::Truncate).is_ok() {
            Support::Writes
        } else if strict().handle_access(AccessFs::WriteFile).is_ok() {
            Support::WritesExceptTruncation
        } else {
            Support::Nothing
        }
    }

    pub(super) fn restrict<'a>(
        command: &mut Command,
        writable: impl Iterator<Item = &'a Path>,
        network: bool,
    ) -> Result<(), String> {
        let mut ruleset = Some(ruleset(writable, network).map_err(|error| error.to_string())?);
        let enter = move || match ruleset.take().map(RulesetCreated::restrict_self) {
            Some(Ok(_)) => Ok(()),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        };
        // SAFETY: between `fork` and `exec`, nothing may lock or allocate. The ruleset is built by now, and entering
        // it is three system calls: `prctl`, `landlock_restrict_self` and `close`. The safe way, spawning from a
        // confined thread, would put that thread, and so our memory, within the program's reach while it lives.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(enter)
        };
        Ok(())
    }

    fn ruleset<'a>(
        writable: impl Iterator<Item = &'a Path>,
        network: bool,
    ) -> Result<RulesetCreated, RulesetError> {
        let writes = AccessFs::from_write(ABI::V3);
        let mut ruleset = Ruleset::default().handle_access(writes)?;
        if !network {
            ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V4))?;
        }
        ruleset
            .create()?
            .add_rules(path_beneath_rules(writable, writes & !(AccessFs::MakeBlock | AccessFs::MakeChar)))?
            .add_rules(path_beneath_rules(HARMLESS_DEVICES, writes))
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Command, Path, Support};

    pub(super) fn support() -> Support {
        Support::Nothing
    }

    pub(super) fn restrict<'a>(
        _: &mut Command,
        _: impl Iterator<Item = &'a Path>,
        _: bool,
    ) -> Result<(), String> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sandbox(support: Support, network: bool) -> Sandbox {
        Sandbox { writable: Vec::new(), network, support }
    }

    #[test]
    fn what_cannot_be_enforced_is_said() {
        assert!(sandbox(Support::Nothing, true).gap().unwrap().contains("not available"));
        assert!(sandbox(Support::Writes, false).gap().unwrap().contains("TCP"));
        assert_eq!(sandbox(Support::Writes, true).gap(), None);
        assert_eq!(sandbox(Support::WritesAndTcp, false).gap(), None);
    }

    #[test]
    fn only_a_rule_in_force_is_blamed() {
        let denial = "open /x: Permission denied";
        assert_eq!(sandbox(Support::Nothing, false).hint(denial), None);
        assert_eq!(sandbox(Support::WritesAndTcp, false).hint("syntax error"), None);
        assert!(!sandbox(Support::WritesAndTcp, true).hint(denial).unwrap().contains("network"));
        assert!(sandbox(Support::WritesAndTcp, false).hint("Failed to connect").unwrap().contains("network"));
    }
}
