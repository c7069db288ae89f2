//! The patterns of `match` and `search`, with what they cost.
//!
//! `jsonpath-rust` tries again for each node to compile a pattern that is too large, and takes the failure for "no
//! match". Costs here follow from the pattern and the text alone, never from the cache or a clock, so that a replay
//! decides alike.

use std::{cell::RefCell, rc::Rc};

use foldhash::HashMap;
use regex_automata::meta::Regex;
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind, Look},
};

const MAX_PATTERN_BYTES: usize = 10_000;
const MOST_CACHED: usize = 16;
/// One visit to a node takes about as long as compiling this many bytes, or this many steps of a match.
const BYTES_PER_VISIT: usize = 128;
const STEPS_PER_VISIT: usize = 512;

thread_local! {
    static CACHE: RefCell<HashMap<(String, Extent), Rc<Pattern>>> = RefCell::default();
}

/// How much of a text has to match.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Extent {
    Whole,
    Part,
}

pub(super) struct Pattern {
    /// `None` if the pattern is invalid. By RFC 9535 it then matches nothing.
    regex: Option<Regex>,
    /// How many characters it has with its repetitions written out, which bounds the steps for each byte of text.
    positions: usize,
    /// What compiling it costs, in visits.
    pub(super) cost: usize,
}

impl Pattern {
    pub(super) fn get(source: &str, extent: Extent) -> Result<Rc<Self>, String> {
        CACHE.with_borrow_mut(|cache| {
            let key = (source.to_owned(), extent);
            if let Some(pattern) = cache.get(&key) {
                return Ok(pattern.clone());
            } else if cache.len() == MOST_CACHED {
                cache.clear();
            }
            let too_large =
                || format!("the pattern `{source:.60}` is too large; use smaller counts in `{{…}}`");
            let pattern = Rc::new(Self::compile(source, extent).ok_or_else(too_large)?);
            cache.insert(key, pattern.clone());
            Ok(pattern)
        })
    }

    fn compile(source: &str, extent: Extent) -> Option<Self> {
        if source.len() > MAX_PATTERN_BYTES {
            return None;
        }
        // In this mode `.` matches neither `\r` nor `\n`, as in an I-Regexp.
        let Ok(mut hir) = ParserBuilder::new().crlf(true).build().parse(source) else {
            return Some(Self { regex: None, positions: 0, cost: source.len() });
        };
        if extent == Extent::Whole {
            hir = Hir::concat(vec![Hir::look(Look::Start), hir, Hir::look(Look::End)]);
        }
        let regex = Regex::builder().build_from_hir(&hir).ok()?;
        let cost = source.len() + regex.memory_usage() / BYTES_PER_VISIT;
        Some(Self { regex: Some(regex), positions: positions(&hir), cost })
    }

    /// What [`matches`](Self::matches) costs at worst, in visits.
    pub(super) fn cost_of(&self, text: &str) -> usize {
        self.positions.saturating_mul(text.len()) / STEPS_PER_VISIT
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

fn positions(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repeat) => {
            positions(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize)
        }
        kind => kind.subs().iter().map(positions).fold(0, usize::saturating_add).max(1),
    }
}
