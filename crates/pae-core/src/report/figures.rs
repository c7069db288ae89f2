//! Finds the numbers in an answer that nothing in the run backs.
//!
//! This compares digits and ignores meaning: a number that some tool gave passes even if the answer misapplies it.
//! Each number of the answer is turned into keys, and one pass over the results ticks off the keys that occur.

use std::{collections::BTreeSet, ops::Range};

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use crate::{
    Report, StepId, StepReport,
    tool::catalog::{AGENT, LLM, SUBPLAN},
};

/// Digits past these are noise in a float. It also bounds the work for each number of a result.
const MAX_DECIMALS: usize = 15;
/// What may follow a number, and the power of ten that it stands for.
const SCALES: [(&str, i32); 16] = [
    ("%", -2),
    ("％", -2),
    ("percent", -2),
    ("per cent", -2),
    ("k", 3),
    ("K", 3),
    ("thousand", 3),
    ("千", 3),
    ("万", 4),
    ("M", 6),
    ("million", 6),
    ("百万", 6),
    ("亿", 8),
    ("B", 9),
    ("bn", 9),
    ("billion", 9),
];
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

impl Report {
    /// The numbers in the answer that no tool's result or error holds, nor the goal or an input: as written, in
    /// order, each once. A model made them up or worked them out itself, so a person should check them.
    ///
    /// What a model step or a child run wrote is no evidence. A number still counts as held if it has thousands
    /// separators, is rounded to the digits written, is a share written as a percentage, or is the length of a list.
    /// Signs, the numbering of lists and digits in names such as `Q3` are ignored.
    pub fn unsupported_numbers(&self) -> Vec<String> {
        let mut claims = Vec::new();
        claims_in(&self.answer, &mut claims);
        if claims.is_empty() {
            return Vec::new();
        }
        let mut ledger = Ledger::new(&claims);
        ledger.text(self.goal.as_deref().unwrap_or_default());
        self.inputs.values().for_each(|input| ledger.value(input));
        for step in self.tool_steps() {
            ledger.value(&step.result);
            ledger.text(step.error.as_deref().unwrap_or_default());
        }
        let mut seen = HashSet::default();
        let unheld = claims.iter().filter(|claim| !ledger.holds(claim) && seen.insert(&claim.written));
        unheld.map(|claim| claim.written.clone()).collect()
    }

    /// A template that lays out a model's text does not make it a tool's.
    fn tool_steps(&self) -> impl Iterator<Item = &StepReport> {
        let is_model = |step: &StepReport| [LLM, AGENT, SUBPLAN].contains(&&*step.tool);
        let models: HashSet<&StepId> =
            self.steps.iter().filter(|step| is_model(step)).map(|step| &step.id).collect();
        let quotes = |step: &&StepReport| {
            &*step.tool == "template" && step.depends_on.iter().any(|id| models.contains(id))
        };
        let quoting: HashSet<&StepId> = self.steps.iter().filter(quotes).map(|step| &step.id).collect();
        self.steps.iter().filter(move |step| {
            !is_model(step) && !std::iter::once(&step.id).chain(&step.parent).any(|id| quoting.contains(id))
        })
    }
}

/// One way in which a result can back a number.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// A value that rounds to `units` at this many decimals, which are negative for thousands and millions.
    Rounded { decimals: i32, units: u128 },
    /// The parts of a date, sorted, since their order depends on the country.
    Date([u128; 3]),
    /// The day or the month of a date. Were these plain numbers, a list of dates would back every small count.
    Calendar(u128),
    /// Such as the version `1.21.3`.
    Verbatim(String),
}

/// A number in the answer. It is held if one of its `keys` is, or else all the `items` of `4,9` read as a list.
struct Claim {
    written: String,
    keys: Vec<Key>,
    items: Vec<Key>,
}

fn claims_in(value: &Value, claims: &mut Vec<Claim>) {
    let mut read = |text: &str| claims.extend(tokens(text).filter_map(|at| claim(text, at)));
    match value {
        Value::String(text) => read(text),
        Value::Number(number) => read(&plain(number)),
        Value::Array(items) => items.iter().for_each(|item| claims_in(item, claims)),
        Value::Object(fields) => fields.values().for_each(|field| claims_in(field, claims)),
        Value::Null | Value::Bool(_) => {}
    }
}

fn claim(text: &str, at: Range<usize>) -> Option<Claim> {
    let (before, written, after) = (&text[..at.start], &text[at.clone()], &text[at.end..]);
    let is_name = before.strip_suffix('[').unwrap_or(before).ends_with(|c: char| c.is_ascii_alphabetic());
    if is_name || is_numbering(before, written, after) {
        return None;
    }
    let token = ascii(written);
    let mut keys = vec![Key::Verbatim(token.clone())];
    keys.extend(date(&token).map(Key::Date));
    for decimal in readings(&token) {
        keys.push(decimal.key(0));
        keys.extend(scale(after).map(|power| decimal.key(power)));
    }
    if token.len() <= 2 && is_in_date(before, after) {
        keys.push(Key::Calendar(units(token.bytes())));
    }
    let is_list = token.contains(',') && (before.ends_with('[') || Decimal::read(&token, '.').is_none());
    let items = token.split(',').filter(|_| is_list).filter_map(|item| Decimal::read(item, '.'));
    Some(Claim { written: written.into(), items: items.map(|item| item.key(0)).collect(), keys })
}

fn is_numbering(before: &str, written: &str, after: &str) -> bool {
    let lead = before.trim_end_matches([' ', '\t', '#', '*', '>', '(', '（']);
    (lead.is_empty() || lead.ends_with('\n'))
        && written.chars().count() <= 3
        && written.chars().all(|c| digit(c).is_some())
        && [". ", ".**", ")", "）", "、", "．"].iter().any(|mark| after.starts_with(mark))
}

fn is_in_date(before: &str, after: &str) -> bool {
    let before = before.strip_suffix(' ').unwrap_or(before);
    let word = before.trim_end_matches('.').rsplit(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or("");
    let after = after.strip_prefix(' ').unwrap_or(after);
    MONTHS.iter().any(|month| word.starts_with(month) || after.starts_with(month))
        || ["st ", "nd ", "rd ", "th ", "月", "日", "号", "/"].iter().any(|mark| after.starts_with(mark))
        || before.ends_with(['-', '/'])
}

fn scale(after: &str) -> Option<i32> {
    let after = after.strip_prefix(' ').unwrap_or(after);
    let follows = |word: &str| {
        after.strip_prefix(word).is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    SCALES.iter().find(|(word, _)| follows(word)).map(|(_, power)| *power)
}

/// The keys that the answer needs, and whether each has been seen.
struct Ledger {
    seen: HashMap<Key, bool>,
    precisions: BTreeSet<i32>,
}

impl Ledger {
    fn new(claims: &[Claim]) -> Self {
        let keys = || claims.iter().flat_map(|claim| claim.keys.iter().chain(&claim.items));
        let precision =
            |key: &Key| if let Key::Rounded { decimals, .. } = key { Some(*decimals) } else { None };
        Self {
            seen: keys().map(|key| (key.clone(), false)).collect(),
            precisions: keys().filter_map(precision).collect(),
        }
    }

    fn holds(&self, claim: &Claim) -> bool {
        let seen = |key: &Key| self.seen[key];
        claim.keys.iter().any(seen) || (!claim.items.is_empty() && claim.items.iter().all(seen))
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Number(number) => self.number(plain(number).trim_start_matches('-')),
            Value::Array(items) => {
                self.number(&items.len().to_string());
                items.iter().for_each(|item| self.value(item));
            }
            Value::Object(fields) => fields.iter().for_each(|(name, field)| {
                self.text(name);
                self.value(field);
            }),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn text(&mut self, text: &str) {
        for at in tokens(text) {
            let token = ascii(&text[at]);
            if let Some(parts @ [first, second, year]) = date(&token) {
                for key in [Key::Date(parts), Key::Calendar(first), Key::Calendar(second)] {
                    self.tick(&key);
                }
                self.number(&year.to_string());
                continue;
            }
            readings(&token).for_each(|decimal| self.decimal(&decimal));
            // In a line of CSV, the commas part numbers.
            if token.contains(',') {
                token.split(',').for_each(|item| self.number(item));
            }
            self.tick(&Key::Verbatim(token));
        }
    }

    fn number(&mut self, digits: &str) {
        if let Some(decimal) = Decimal::read(digits, '.') {
            self.decimal(&decimal);
        }
    }

    fn decimal(&mut self, decimal: &Decimal) {
        for key in self.precisions.iter().flat_map(|decimals| decimal.rounded(*decimals)) {
            self.seen.entry(key).and_modify(|seen| *seen = true);
        }
    }

    fn tick(&mut self, key: &Key) {
        if let Some(seen) = self.seen.get_mut(key) {
            *seen = true;
        }
    }
}

/// Digits, not a float: a 19-digit id must not equal its neighbour.
struct Decimal {
    digits: Vec<u8>,
    decimals: usize,
}

impl Decimal {
    /// Reads `token` with this decimal `point`, if its other separators group thousands (or lakhs).
    fn read(token: &str, point: char) -> Option<Self> {
        let (whole, fraction) = token.split_once(point).unwrap_or((token, ""));
        let groups: Vec<&str> = whole.split([',', '.', '\'']).collect();
        let is_grouped = match groups[..] {
            [first, ref middle @ .., last] => {
                first.len() <= 3
                    && !first.starts_with('0')
                    && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                    && last.len() == 3
            }
            _ => true,
        };
        let digits = || groups.iter().chain([&fraction]).flat_map(|group| group.bytes());
        (is_grouped && digits().all(|digit| digit.is_ascii_digit()))
            .then(|| Self { digits: digits().collect(), decimals: fraction.len() })
    }

    /// The key of this number times ten to the `power`.
    fn key(&self, power: i32) -> Key {
        let decimals = self.decimals.min(MAX_DECIMALS);
        let kept = &self.digits[..self.digits.len() - (self.decimals - decimals)];
        Key::Rounded { decimals: decimals as i32 - power, units: units(kept.iter().copied()) }
    }

    /// A tie rounds both ways, since programs disagree on it.
    fn rounded(&self, decimals: i32) -> impl Iterator<Item = Key> {
        let length = ((self.digits.len() - self.decimals) as isize + decimals as isize).try_into().ok();
        let down =
            units(self.digits.iter().copied().chain(std::iter::repeat(b'0')).take(length.unwrap_or(0)));
        let rest = length.and_then(|length| self.digits.get(length..)).unwrap_or_default();
        let is_tie = matches!(rest, [b'5', zeros @ ..] if zeros.iter().all(|digit| *digit == b'0'));
        let is_up = rest.first().is_some_and(|digit| *digit >= b'5');
        let is_cut = decimals >= MAX_DECIMALS as i32;
        [(!is_up || is_tie || is_cut).then_some(down), is_up.then_some(down.wrapping_add(1))]
            .into_iter()
            .flatten()
            .map(move |units| Key::Rounded { decimals, units })
    }
}

/// `1,234` is a thousand and more in some countries, and a little over one in others.
fn readings(token: &str) -> impl Iterator<Item = Decimal> {
    ['.', ','].into_iter().filter_map(|point| Decimal::read(token, point))
}

/// Past 38 digits this wraps, and so serves as a hash.
fn units(digits: impl Iterator<Item = u8>) -> u128 {
    digits.fold(0, |sum, digit| sum.wrapping_mul(10).wrapping_add(u128::from(digit - b'0')))
}

/// The sorted parts of `2024-03-05`, `3/5/2024` or `5.3.2024`.
fn date(token: &str) -> Option<[u128; 3]> {
    let separator = token.chars().find(|c| matches!(c, '-' | '/' | '.'))?;
    let parts: Vec<u128> = token.splitn(3, separator).map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let mut parts: [u128; 3] = parts.try_into().ok()?;
    parts.sort_unstable();
    matches!(parts, [1..=12, 1..=31, 1000..=2999]).then_some(parts)
}

/// Where the dates and the runs of digits with single separators between them are.
fn tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(|c| digit(c).is_some())?;
        let rest = &text[start..];
        let dated = rest.bytes().take(11).take_while(|c| matches!(c, b'0'..=b'9' | b'-' | b'/')).count();
        let dated = rest[..dated].trim_end_matches(['-', '/']);
        at = start + if date(dated).is_some() { dated.len() } else { run_length(rest) };
        Some(start..at)
    })
}

fn run_length(text: &str) -> usize {
    let is_digit = |c| digit(c).is_some();
    let ends = |(at, c): &(usize, char)| {
        !(is_digit(*c) || separator(*c).is_some() && text[at + c.len_utf8()..].starts_with(is_digit))
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

fn digit(c: char) -> Option<char> {
    match c {
        '0'..='9' => Some(c),
        '０'..='９' => char::from_digit(c as u32 - '０' as u32, 10),
        _ => None,
    }
}

fn separator(c: char) -> Option<char> {
    match c {
        ',' | '.' => Some(c),
        '\'' | '’' | '\u{a0}' | '\u{2009}' | '\u{202f}' => Some('\''),
        _ => None,
    }
}

fn ascii(token: &str) -> String {
    token.chars().map(|c| digit(c).or(separator(c)).unwrap_or(c)).collect()
}

/// With no exponent.
fn plain(number: &serde_json::Number) -> String {
    number.as_f64().filter(|_| number.is_f64()).map_or_else(|| number.to_string(), |float| float.to_string())
}
