//! The `pae` command.

fn main() {}
