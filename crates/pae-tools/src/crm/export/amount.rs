//! Amounts as they are written: `1,234.50`, `1.234,50 €`, `(12.00)`, `CHF 1'234.50`, `￥１２`.

use serde::Deserialize;

use super::{Unread, vocabulary::words};
use crate::{builtin::number, crm::Money};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(in crate::crm) enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Clone)]
pub(in crate::crm) struct Amount {
    pub money: Money,
    /// The sign or code beside the number.
    pub currency: Option<String>,
}

/// `shown` is asked only about a number that makes sense with either mark.
pub(super) fn read(
    text: &str,
    stated: Option<DecimalMark>,
    shown: impl FnOnce() -> Option<DecimalMark>,
) -> Result<Amount, Unread> {
    let written = Written::split(text).ok_or(Unread::Invalid)?;
    let money = match stated {
        Some(mark) => written.with(mark),
        None => match (written.with(DecimalMark::Point), written.with(DecimalMark::Comma)) {
            (Some(one), Some(other)) if one != other => written.with(shown().ok_or(Unread::Ambiguous)?),
            (one, other) => one.or(other),
        },
    };
    Ok(Amount { money: money.ok_or(Unread::Invalid)?, currency: written.currency })
}

/// The mark that `text` must be using, if only one makes sense.
pub(super) fn shows(text: &str) -> Option<DecimalMark> {
    let written = Written::split(text)?;
    match (written.with(DecimalMark::Point), written.with(DecimalMark::Comma)) {
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        _ => None,
    }
}

struct Written {
    negative: bool,
    digits: String,
    currency: Option<String>,
}

impl Written {
    fn split(text: &str) -> Option<Self> {
        let text: String = text.chars().map(plain).collect();
        let Some(first) = text.find(|c: char| c.is_ascii_digit()) else {
            // Excel's accounting format writes zero as `$ -`.
            let (before, after) = text.split_once('-')?;
            let currency = currency(format!("{before}{after}").trim())?;
            return Some(Self { negative: false, digits: "0".into(), currency: Some(currency) });
        };
        let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
        // The mark of `.50` belongs to the number, but that of `Fr.50` does not.
        let leads =
            text[..first].strip_suffix(['.', ',']).filter(|before| !before.ends_with(char::is_alphabetic));
        let start = leads.map_or(first, str::len);
        let (before, after) = (&text[..start], text[end..].trim_end_matches(",-").trim_end_matches(".-"));
        let bracketed = before.contains('(') && after.contains(')');
        let around = || before.chars().chain(after.chars());
        let sign: String =
            around().filter(|c| !(" +-.'".contains(*c) || (bracketed && "()".contains(*c)))).collect();
        let minuses = around().filter(|c| *c == '-').count();
        if minuses > 1 {
            return None;
        }
        let currency = if sign.is_empty() { None } else { Some(currency(&sign)?) };
        Some(Self { negative: bracketed || minuses == 1, digits: text[start..end].to_owned(), currency })
    }

    fn with(&self, mark: DecimalMark) -> Option<Money> {
        let (mark, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = self.digits.split_once(mark).unwrap_or((&self.digits, ""));
        let separators = [grouping, ' ', '\''];
        if let Some((first, rest)) = whole.split_once(separators) {
            // Groups have three digits, or two before the last one in India.
            let mut groups = rest.rsplit(separators);
            let regular = groups.next()?.len() == 3 && groups.all(|group| matches!(group.len(), 2 | 3));
            if !regular
                || whole.contains(['e', 'E'])
                || !(1..=3).contains(&first.len())
                || first.starts_with('0')
            {
                return None;
            }
        }
        let mut plain = String::with_capacity(self.digits.len() + 2);
        plain.push_str(if self.negative { "-0" } else { "0" });
        plain.extend(whole.split(separators));
        if !fraction.is_empty() {
            plain.extend([".", fraction]);
        }
        Money::new(number::parse(&plain)?)
    }
}

/// Full-width forms and typographic signs as ASCII.
pub(super) fn plain(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(c as u32 - 0xfee0).unwrap_or(c),
        '−' | '–' => '-',
        '’' => '\'',
        '￥' => '¥',
        _ if c.is_whitespace() => ' ',
        _ => c,
    }
}

/// One name for the ways to write a currency. Other text, such as `k`, `万` or `%`, would change the amount.
pub(super) fn currency(sign: &str) -> Option<String> {
    let upper = sign.to_uppercase();
    let is_symbol = |c| matches!(c, '$' | '£' | '¥' | '฿' | '₠'..='₿');
    match upper.as_str() {
        "€" => Some("EUR".into()),
        "£" => Some("GBP".into()),
        "US$" => Some("USD".into()),
        "元" | "円" => Some("¥".into()),
        "RMB" => Some("CNY".into()),
        "KR" | "ZŁ" | "KČ" | "FR" | "FT" | "RS" | "RP" | "RM" => Some(sign.into()),
        _ if words("currencies").iter().any(|code| code.eq_ignore_ascii_case(sign)) => Some(upper),
        _ => (upper.ends_with(is_symbol) && upper.chars().count() <= 3).then_some(upper),
    }
}
