//! Where a value is in a step or a plan, such as `params.filter.ids[0]`.
//!
//! A place is a chain of borrows on the stack, so it costs nothing until a problem needs its text.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    /// A field of a step or of the plan. The empty name stands for the step or the plan itself.
    Top(&'a str),
    Field(&'a Place<'a>, &'a str),
    Index(&'a Place<'a>, usize),
}

impl Place<'_> {
    pub(crate) const WHOLE: Place<'static> = Place::Top("");
    pub(crate) const PARAMS: Place<'static> = Place::Top("params");
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Top(name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}{}", Member(name)),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// Displays a field's name as JSONPath selects it: `.total`, or `['unit price']`.
pub(crate) struct Member<'a>(pub(crate) &'a str);

impl fmt::Display for Member<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.0;
        let starts_well = name.starts_with(|c: char| !c.is_ascii_digit());
        if starts_well && name.chars().all(|c| c == '_' || c.is_alphanumeric()) {
            write!(f, ".{name}")
        } else {
            write!(f, "['{}']", name.replace('\\', "\\\\").replace('\'', "\\'"))
        }
    }
}
