//! Separates reasoning that a model writes into its answer, between `<think>` tags.

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Takes content piece by piece and hands back the part that is the answer.
#[derive(Default)]
pub(crate) struct ThinkSplitter {
    content: String,
    phase: Phase,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    /// Too little has come to tell whether it opens with the tag.
    #[default]
    Undecided,
    /// No closing tag starts before `searched`.
    Thinking {
        searched: usize,
    },
    /// The closing tag is at `close`, and only white space has followed it.
    Closed {
        close: usize,
    },
    Answering {
        close: Option<usize>,
    },
}

impl ThinkSplitter {
    /// Adds `piece`, and gives the text that has become known to be answer.
    pub(crate) fn push(&mut self, piece: &str) -> &str {
        let mut from = self.content.len();
        self.content.push_str(piece);
        loop {
            match self.phase {
                Phase::Undecided => match self.content.trim_start() {
                    start if start.starts_with(OPEN) => self.phase = Phase::Thinking { searched: 0 },
                    start if OPEN.starts_with(start) => return "",
                    _ => (self.phase, from) = (Phase::Answering { close: None }, 0),
                },
                Phase::Thinking { searched } => {
                    let Some(offset) = self.content[searched..].find(CLOSE) else {
                        let tail = self.content.len().saturating_sub(CLOSE.len());
                        self.phase = Phase::Thinking { searched: self.content.floor_char_boundary(tail) };
                        return "";
                    };
                    from = searched + offset + CLOSE.len();
                    self.phase = Phase::Closed { close: searched + offset };
                }
                Phase::Closed { close } => {
                    let answer = self.content[from..].trim_start();
                    if !answer.is_empty() {
                        self.phase = Phase::Answering { close: Some(close) };
                    }
                    return answer;
                }
                Phase::Answering { .. } => return &self.content[from..],
            }
        }
    }

    /// What was held back because it might have become the opening tag.
    pub(crate) fn withheld(&self) -> &str {
        if matches!(self.phase, Phase::Undecided) { &self.content } else { "" }
    }

    /// The reasoning and the answer.
    ///
    /// Where the chat template wrote the opening tag, only the closing one is in the content. That is known
    /// too late for the stream, so the answer here may be less than what was streamed.
    pub(crate) fn finish(self) -> (String, String) {
        let close = match self.phase {
            Phase::Undecided => None,
            Phase::Thinking { .. } => Some(self.content.len()),
            Phase::Closed { close } => Some(close),
            Phase::Answering { close } => close.or_else(|| unopened_close(&self.content)),
        };
        let Some(close) = close else { return (String::new(), self.content) };
        let (reasoning, answer) = self.content.split_at(close);
        let reasoning = reasoning.trim().trim_start_matches(OPEN).trim_start();
        (reasoning.to_owned(), answer.strip_prefix(CLOSE).unwrap_or(answer).trim_start().to_owned())
    }
}

/// The first closing tag that is neither in a JSON string, nor quoted as code, nor paired with an opening one.
fn unopened_close(content: &str) -> Option<usize> {
    let (mut in_string, mut escaped) = (false, false);
    let mut previous = '\n';
    for (at, c) in content.char_indices() {
        match c {
            // A JSON string holds no raw line break, so a stray quote in prose misleads for one line only.
            '\n' => in_string = false,
            _ if escaped => {}
            '"' if in_string => in_string = false,
            '"' => in_string = matches!(previous, '{' | '[' | ',' | ':' | '\n'),
            '<' if !in_string && content[at..].starts_with(OPEN) => return None,
            '<' if !in_string && content[at..].starts_with(CLOSE) => {
                let as_code = previous == '`' && content[at + CLOSE.len()..].starts_with('`');
                if !as_code {
                    return Some(at);
                }
            }
            _ => {}
        }
        escaped = in_string && c == '\\' && !escaped;
        if c == '\n' || !c.is_whitespace() {
            previous = c;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks `content` whole and a character at a time, and gives what was streamed.
    fn check(content: &str, reasoning: &str, answer: &str) -> String {
        let streams = [vec![content.to_owned()], content.chars().map(String::from).collect()].map(|pieces| {
            let mut splitter = ThinkSplitter::default();
            let mut streamed: String = pieces.iter().map(|piece| splitter.push(piece).to_owned()).collect();
            streamed += splitter.withheld();
            assert_eq!(splitter.finish(), (reasoning.to_owned(), answer.to_owned()), "{content}");
            streamed
        });
        assert_eq!(streams[0], streams[1]);
        streams[0].clone()
    }

    #[test]
    fn tagged_reasoning_is_never_streamed() {
        assert_eq!(check("\n<think>\n想一想\n</think>\n\nYes. ", "想一想", "Yes. "), "Yes. ");
        assert_eq!(check("<think>cut o", "cut o", ""), "");
        assert_eq!(check("<think></think>", "", ""), "");
        check(r#"<think>a</think>{"tag":"</think>"}"#, "a", r#"{"tag":"</think>"}"#);
    }

    #[test]
    fn a_closing_tag_alone_ends_the_reasoning() {
        check(r#"{"steps":["draft"]}</think>{"steps":[]}"#, r#"{"steps":["draft"]}"#, r#"{"steps":[]}"#);
        check(r#"a 5" disk</think> {"a":1}"#, r#"a 5" disk"#, r#"{"a":1}"#);
    }

    #[test]
    fn text_that_only_mentions_the_tags_is_untouched() {
        for text in [
            r#"{"note": "say \"</think>\" twice \\", "b": ["</think>"]}"#,
            r#""</think>""#,
            r#"{"cut": "off </think> he"#,
            "The tag `</think>` ends it.",
            "Write <think>so</think> first.",
            "<thi",
            " <b>bold</b>",
        ] {
            assert_eq!(check(text, "", text), text);
        }
    }
}
