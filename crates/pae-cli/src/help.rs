//! The command line with its commands listed in groups, which clap cannot do by itself.

use clap::CommandFactory;

use crate::args::Cli;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Plan and run", &["run", "plan", "check", "resume", "retry", "cancel"]),
    ("Answer a run that waits", &["approve", "deny", "answer", "settle"]),
    ("Inspect and test", &["runs", "show", "replay", "eval"]),
    ("Serve", &["serve", "mcp", "worker"]),
    ("Set up", &["init", "tools", "login", "logout", "schema", "completions"]),
    ("Clean up", &["delete", "prune", "forget"]),
];

pub(crate) fn command() -> clap::Command {
    let command = Cli::command();
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        template += &format!("{heading}{title}:{heading:#}\n");
        for listed in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = listed.get_about().cloned().unwrap_or_default();
            template += &format!("  {literal}{:13}{literal:#}{about}\n", listed.get_name());
        }
        template.push('\n');
    }
    command.help_template(template + &format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let command = Cli::command();
        let mut all = Vec::from_iter(command.get_subcommands().map(clap::Command::get_name));
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, all);
    }
}
