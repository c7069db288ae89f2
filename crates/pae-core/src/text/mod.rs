//! Handling of text that pae's crates share: masking secrets, and telling scripts apart.

mod script;
mod secrets;

pub use self::{
    script::{is_cjk, is_unspaced},
    secrets::Secrets,
};
