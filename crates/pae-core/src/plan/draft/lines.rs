//! Finds the lines of problems in the text that a draft was read from.
//!
//! Positions are not recorded while reading. The text is scanned again, once, and only if something is wrong.

use std::fmt::Write;

use foldhash::HashMap;
use jsonc_parser::{Scanner, ScannerOptions, tokens::Token};

use super::{
    PlanDraft,
    spelling::{canonical_plan_field, canonical_step_field},
};
use crate::{Problem, value::place::Member};

/// Places are clipped well before this length, so a longer path is not worth looking up.
const LONGEST_PATH: usize = 256;

impl PlanDraft {
    /// Sets the line of each problem, given with the index of its step. Where the place is not in the text, as with a
    /// missing parameter, it is the line of the nearest thing around it.
    pub(crate) fn find_lines(&self, text: &str, problems: &mut [(Vec<usize>, Problem)]) {
        if problems.is_empty() {
            return;
        }
        let paths: Vec<String> = problems.iter().map(|(step, problem)| self.path_to(step, problem)).collect();
        let mut lines = paths.iter().flat_map(|path| enclosing(path)).map(|path| (path, None)).collect();
        scan(text, &mut lines);
        for ((_, problem), path) in problems.iter_mut().zip(&paths) {
            problem.line = enclosing(path).find_map(|path| lines[path]);
        }
    }

    fn path_to(&self, step: &[usize], problem: &Problem) -> String {
        let place = match problem.place.as_deref() {
            None => String::new(),
            Some(place) if place.starts_with('[') => place.into(),
            Some(place) => format!(".{place}"),
        };
        let steps = self.steps_along(step).map(|step| Some(format!(".steps[{}]", step.position.0?)));
        // A step has no position if it was added after the text was read.
        steps.collect::<Option<String>>().map(|steps| steps + &place).unwrap_or_default()
    }
}

/// `path`, then ever shorter paths that lead to it.
fn enclosing(path: &str) -> impl Iterator<Item = &str> {
    let ends = std::iter::once(path.len()).chain(path.rmatch_indices(['.', '[']).map(|(at, _)| at));
    ends.map(|end| &path[..end]).filter(|path| !path.is_empty())
}

/// A list or an object that the scan is in.
struct Open {
    /// The length of the path to it.
    path: usize,
    /// For a list, the index of its next item.
    next: Option<usize>,
}

/// Notes the line on which each of the wanted paths starts. The text is known to be valid.
fn scan(text: &str, wanted: &mut HashMap<&str, Option<usize>>) {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut open, mut path) = (Vec::<Open>::new(), String::new());
    let (mut line, mut counted) = (1, 0);
    let mut starts_member = false;
    while let Ok(Some(token)) = scanner.scan() {
        if matches!(token, Token::CommentLine(_) | Token::CommentBlock(_)) {
            continue;
        }
        let (closes, depth) = (matches!(token, Token::CloseBrace | Token::CloseBracket), open.len());
        if let Some(parent) = open.last_mut().filter(|_| starts_member && !closes) {
            path.truncate(parent.path);
            let is_step =
                path.split_terminator(']').all(|part| part.starts_with(".steps[")) && path.ends_with(']');
            // Writing to a string cannot fail.
            let _ = match (&mut parent.next, &token) {
                (Some(next), _) => write!(path, "[{}]", std::mem::replace(next, *next + 1)),
                (None, Token::String(key)) if depth == 1 => {
                    write!(path, "{}", Member(canonical_plan_field(key)))
                }
                (None, Token::String(key)) if is_step => {
                    write!(path, "{}", Member(canonical_step_field(key)))
                }
                (None, Token::String(key)) => write!(path, "{}", Member(key)),
                (None, _) => Ok(()),
            };
            if path.len() <= LONGEST_PATH
                && let Some(found @ None) = wanted.get_mut(path.as_str())
            {
                line += text[counted..scanner.token_start()].matches('\n').count();
                counted = scanner.token_start();
                *found = Some(line);
            }
        }
        starts_member = matches!(token, Token::OpenBrace | Token::OpenBracket | Token::Comma);
        match token {
            Token::OpenBracket => {
                if open.is_empty() {
                    path.push_str(".steps");
                }
                open.push(Open { path: path.len(), next: Some(0) });
            }
            Token::OpenBrace => open.push(Open { path: path.len(), next: None }),
            _ if closes => drop(open.pop()),
            _ => {}
        }
    }
}
