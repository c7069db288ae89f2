//! The stretches of a goal that can be a parameter. A small model may only choose among them, so it can neither
//! misspell a name nor invent one.

use std::ops::Range;

use pae_core::text::is_unspaced;

use super::questions::{Form, Then};

const MOST_WORDS: usize = 6;
/// Well within what providers allow an enumeration.
const MOST_SPANS: usize = 240;
const QUOTES: [(char, char); 5] = [('"', '"'), ('“', '”'), ('`', '`'), ('「', '」'), ('《', '》')];
/// Lower-case words that stand inside names.
const PARTICLES: [&str; 12] = ["&", "al", "bin", "da", "de", "del", "der", "di", "dos", "la", "van", "von"];

const TITLES: [&str; 5] = ["Dr", "Mr", "Mrs", "Ms", "Prof"];

const LISTING: [&str; 5] = ["and", "or", "vs", "和", ","];
const CONDITIONS: [&str; 9] =
    ["if", "only", "unless", "provided", "providing", "should", "whenever", "assuming", "in case"];
/// Each with the ranking that it asks for, and the form of what is ranked.
const SUPERLATIVES: [(&[&str], Then, Form); 4] = [
    (&["latest", "newest", "youngest", "recent", "recently"], Then::Most, Form::Date),
    (&["earliest", "oldest"], Then::Least, Form::Date),
    (
        &["least", "fewest", "lowest", "smallest", "shortest", "lightest", "cheapest"],
        Then::Least,
        Form::Number,
    ),
    (&["most", "highest", "largest", "biggest", "greatest", "longest", "heaviest"], Then::Most, Form::Number),
];

pub(super) struct Words<'a> {
    text: &'a str,
    words: Vec<Range<usize>>,
    /// What its spelling marks as a value: a run of capitalised words, a quotation, a number, an address.
    marked: Vec<Range<usize>>,
}

impl<'a> Words<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut words = Self { text, words: split(text), marked: Vec::new() };
        words.marked = words.mark();
        words
    }

    pub(super) fn text(&self) -> &'a str {
        self.text
    }

    /// The values that are evident from their spelling, in order.
    pub(super) fn marked(&self) -> impl Iterator<Item = &'a str> {
        self.marked.iter().map(|range| &self.text[range.clone()])
    }

    /// The most things that a text of this length and shape can ask for. Left to it, a small model lists more.
    pub(super) fn most_parts(&self) -> usize {
        let clauses =
            self.text.split(is_separator).filter(|clause| clause.contains(char::is_alphanumeric)).count();
        (clauses + 1) * self.marked.len().max(1)
    }

    /// Whether a clause outside quotations starts as a condition does.
    pub(super) fn has_conditional_clause(&self) -> bool {
        let quoted = quotations(self.text);
        self.words.iter().filter(|word| !quoted.iter().any(|quote| quote.contains(&word.start))).any(|word| {
            let before = self.text[..word.start].trim_end();
            let rest = self.text[word.start..].to_lowercase();
            (before.is_empty() || before.ends_with(['.', ',', ';', '?', '!']))
                && CONDITIONS.iter().any(|start| rest.starts_with(&format!("{start} ")))
        })
    }

    /// The ranking that a superlative in it asks for. A small model often misses one, or gets its direction wrong.
    pub(super) fn superlative(&self) -> Option<(Then, Form)> {
        let is_used = |word: &&str| {
            self.words.iter().any(|range| self.text[range.clone()] == **word) && self.before(word) != "at"
        };
        SUPERLATIVES
            .iter()
            .find(|(words, ..)| words.iter().any(is_used))
            .map(|(_, then, form)| (*then, *form))
    }

    /// Whether two marked values are items of one list.
    pub(super) fn are_listed(&self, one: &str, other: &str) -> bool {
        let is_gap = |gap: &str| gap.split_whitespace().all(|word| LISTING.contains(&word));
        let mut lists =
            self.marked.chunk_by(|a, b| is_gap(self.text.get(a.end..b.start).unwrap_or_default()));
        lists.any(|list| {
            [one, other].iter().all(|value| list.iter().any(|item| self.text[item.clone()] == **value))
        })
    }

    /// Each pair of words that stand as "A of the B" or as "B's A".
    pub(super) fn possessions(&self) -> Vec<(&'a str, &'a str)> {
        let word = |index: usize| self.words.get(index).map_or("", |range| &self.text[range.clone()]);
        let pair = |(index, range): (usize, &Range<usize>)| match (word(index + 1), word(index + 2)) {
            (attribute, _) if self.text[range.end..].starts_with(['\'', '’']) => {
                Some((attribute, word(index)))
            }
            ("of", "the" | "his" | "her" | "its" | "their") => Some((word(index), word(index + 3))),
            _ => None,
        };
        self.words.iter().enumerate().filter_map(pair).collect()
    }

    /// The marked values, then runs of words from the shortest up.
    pub(super) fn spans(&self) -> Vec<&'a str> {
        let runs = (1..=MOST_WORDS).flat_map(|count| self.words.windows(count));
        let runs = runs.map(|run| &self.text[run[0].start..run[run.len() - 1].end]);
        let mut spans = Vec::new();
        for span in self.marked().chain(runs.filter(|run| !run.contains(is_separator))) {
            if spans.len() == MOST_SPANS {
                break;
            } else if !spans.contains(&span) {
                spans.push(span);
            }
        }
        spans
    }

    /// The quotations, and what follows each word up to the end of the text.
    pub(super) fn passages(&self) -> Vec<&'a str> {
        let tails = self.words.iter().map(|word| word.start..self.text.len());
        quotations(self.text)
            .into_iter()
            .chain(tails)
            .take(MOST_SPANS)
            .map(|range| self.text[range].trim())
            .collect()
    }

    /// The word before `value`, as "room" in "room 12".
    pub(super) fn before(&self, value: &str) -> &'a str {
        let pair = self.words.windows(2).find(|pair| self.text[pair[1].clone()] == *value);
        pair.map_or("", |pair| &self.text[pair[0].clone()])
    }

    /// The values that a chosen span stands for. A name that it cuts is made whole, words around a name are
    /// dropped, and a list of names is taken apart.
    pub(super) fn values_in(&self, span: &str) -> Vec<&'a str> {
        if span.is_empty() {
            return Vec::new();
        }
        let mut places = self.text.match_indices(span).map(|(start, _)| start..start + span.len());
        let Some(chosen) = places.find(|place| self.words.iter().any(|word| word.start == place.start))
        else {
            return self.marked().filter(|value| *value == span).take(1).collect();
        };
        let mut values: Vec<Range<usize>> = Vec::new();
        for range in self.marked.iter().filter(|range| range.start < chosen.end && chosen.start < range.end) {
            // Only the model can tell whether the word that opens a sentence belongs to the name after it.
            let before = &self.text[chosen.start.min(range.start)..range.start];
            let opens = before.starts_with(char::is_uppercase)
                && before.split_whitespace().count() == 1
                && !TITLES.contains(&before.trim_end_matches([' ', '.']));
            let is_name = self.text[range.clone()].starts_with(char::is_uppercase);
            match values.last_mut() {
                // Small words inside a title, as opposed to those of a list.
                Some(last)
                    if is_name
                        && !self.text[last.end..range.start]
                            .split(' ')
                            .any(|word| LISTING.contains(&word)) =>
                {
                    last.end = range.end
                }
                None if opens && is_name => values.push(chosen.start..range.end),
                None if range.start < chosen.start && span.contains(' ') => {
                    values.push(chosen.start..range.end)
                }
                _ => values.push(range.clone()),
            }
        }
        if values.is_empty() {
            values.push(chosen);
        }
        values.into_iter().map(|range| &self.text[range]).collect()
    }

    fn mark(&self) -> Vec<Range<usize>> {
        let quoted = quotations(self.text);
        let mut marked = quoted.clone();
        // Where the latest name ends, with any particles after it.
        let mut name_end = None;
        for range in self.words.iter().filter(|word| !quoted.iter().any(|quote| quote.contains(&word.start)))
        {
            let (before, word) = (self.text[..range.start].trim_end(), &self.text[range.clone()]);
            let joins = name_end.take() == Some(before.len());
            let follows_title = TITLES.iter().any(|title| before.trim_end_matches('.').ends_with(title));
            let opens_sentence = (before.is_empty() || before.ends_with(['.', '?', '!'])) && !follows_title;
            let coded = word.contains(|c: char| c.is_ascii_digit() || "@/\\_.".contains(c));
            if coded && word.contains(char::is_alphanumeric) {
                marked.push(range.clone());
            } else if word.starts_with(char::is_uppercase)
                && !opens_sentence
                && !TITLES.contains(&word)
                && word.split(['\'', '’']).next() != Some("I")
            {
                match marked.last_mut() {
                    Some(name) if joins => name.end = range.end,
                    _ => marked.push(range.clone()),
                }
                name_end = Some(range.end);
            } else if joins && PARTICLES.contains(&word) {
                name_end = Some(range.end);
            }
        }
        marked.sort_by_key(|range| range.start);
        marked
    }
}

fn is_separator(c: char) -> bool {
    ",;?!()，。、；：？！（）".contains(c) || QUOTES.iter().any(|(open, close)| c == *open || c == *close)
}

/// Words without the punctuation around them or a possessive ending. Each Chinese character is a word.
fn split(text: &str) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut start = 0;
    for (at, c) in text.char_indices().chain([(text.len(), ' ')]) {
        let (before, after) = (text[..at].chars().next_back(), text[at..].chars().nth(1));
        let in_number = c == ',' && [before, after].iter().all(|c| c.is_some_and(|c| c.is_ascii_digit()));
        let in_url = c == '?' && text[start..at].contains("://") && after.is_some_and(char::is_alphanumeric);
        if (c.is_whitespace() || is_separator(c) || is_unspaced(c)) && !in_number && !in_url {
            let word = text[start..at].trim_start_matches(['\'', '‘', '#']);
            let from = at - word.len();
            let word = word.trim_end_matches(['.', ':', '\'', '’']);
            let word = word.strip_suffix("'s").or_else(|| word.strip_suffix("’s")).unwrap_or(word);
            words.extend((!word.is_empty()).then_some(from..from + word.len()));
            start = at + c.len_utf8();
            words.extend(is_unspaced(c).then_some(at..start));
        }
    }
    words
}

fn quotations(text: &str) -> Vec<Range<usize>> {
    let mut quoted = Vec::new();
    let mut open: Option<(usize, char)> = None;
    for (at, c) in text.char_indices() {
        match open {
            Some((start, close)) if c == close => {
                quoted.extend((start < at).then_some(start..at));
                open = None;
            }
            Some(_) => {}
            None => {
                open =
                    QUOTES.iter().find(|(mark, _)| *mark == c).map(|(_, close)| (at + c.len_utf8(), *close))
            }
        }
    }
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_marked_by_their_spelling() {
        let marked = |text| Words::new(text).marked().collect::<Vec<_>>();
        assert_eq!(
            marked("Find Anna van der Meer's bike, and Zoë O'Hara."),
            ["Anna van der Meer", "Zoë O'Hara"]
        );
        assert_eq!(
            marked("Can I mail a@b.org about \"the new roof\" by 2031?"),
            ["a@b.org", "the new roof", "2031"]
        );
        assert_eq!(marked("Dr. Novak met Mr Tom Reed."), ["Novak", "Tom Reed"]);
        assert_eq!(marked("请问Lena Fox和Omar的年龄"), ["Lena Fox", "Omar"]);
        assert_eq!(
            marked("Fetch https://a.org/b?c=1. Read src/lib.rs"),
            ["https://a.org/b?c=1", "src/lib.rs"]
        );
    }

    #[test]
    fn a_superlative_gives_the_direction_of_a_ranking() {
        let ranking = |text| Words::new(text).superlative();
        assert!(ranking("When was her latest race?") == Some((Then::Most, Form::Date)));
        assert!(ranking("What did the least costly trip cost?") == Some((Then::Least, Form::Number)));
        assert!(ranking("Add up the races of at least 5 km.").is_none());
    }

    #[test]
    fn a_condition_opens_a_clause_outside_quotations() {
        let has = |text| Words::new(text).has_conditional_clause();
        assert!(has("Should it rain, cancel the race.") && has("Cancel the race, provided that it rains."));
        assert!(!has("Note that we should call.") && !has("Mail Omar \"Hello, if you like\"."));
    }

    #[test]
    fn a_list_ends_at_any_other_word() {
        let words = Words::new("Tag Lena Fox, Omar and Mia Novak as VIP");
        assert!(words.are_listed("Lena Fox", "Mia Novak") && !words.are_listed("Mia Novak", "VIP"));
    }

    #[test]
    fn a_badly_cut_span_is_mended() {
        let words =
            Words::new("Lena Fox met the crew of Omar Ali and Mia Novak at Bank of Leeds with jo smith");
        assert_eq!(words.values_in("Omar"), ["Omar Ali"]);
        assert_eq!(words.values_in("crew of Omar Ali"), ["Omar Ali"]);
        assert_eq!(words.values_in("Omar Ali and Mia Novak"), ["Omar Ali", "Mia Novak"]);
        assert_eq!(words.values_in("Lena Fox"), ["Lena Fox"]);
        assert_eq!(words.values_in("Bank of Leeds"), ["Bank of Leeds"]);
        assert_eq!(words.values_in("jo smith"), ["jo smith"]);
        assert!(words.values_in("").is_empty());
    }

    #[test]
    fn names_without_spaces_or_capitals_can_be_chosen() {
        assert!(Words::new("王小明住在哪里？").spans().contains(&"王小明"));
        assert_eq!(Words::new(&"word ".repeat(500)).spans().len(), MOST_WORDS);
    }
}
