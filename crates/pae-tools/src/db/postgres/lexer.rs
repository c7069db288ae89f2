//! Finds the statements and the `:name` placeholders in Postgres SQL.
//!
//! No guard rests on this reading: the server prepares each statement alone, and refuses a text that holds two.

/// One statement, with `$1`, `$2` and so on in place of its placeholders.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Statement<'a> {
    pub(super) text: String,
    /// The placeholders' names, in the order of their numbers.
    pub(super) names: Vec<&'a str>,
    /// The first word, in lower case.
    pub(super) verb: String,
}

impl Statement<'_> {
    /// The `WITH` clause, if it starts with one, and the rest.
    pub(super) fn split_with(&self) -> (Option<&str>, &str) {
        const VERBS: [&str; 7] = ["select", "insert", "update", "delete", "merge", "values", "table"];
        let (mut rest, mut previous, mut depth, mut closed) = (&*self.text, "", 0_usize, false);
        while self.verb == "with" && !rest.is_empty() {
            let (token, after) = rest.split_at(token_length(rest, previous));
            match token {
                "(" => (depth, closed) = (depth + 1, false),
                ")" => (depth, closed) = (depth.saturating_sub(1), depth == 1),
                "," => closed = false,
                _ if closed && VERBS.iter().any(|verb| token.eq_ignore_ascii_case(verb)) => {
                    return (Some(&self.text[..self.text.len() - rest.len()]), rest);
                }
                _ => {}
            }
            (rest, previous) = (after, token);
        }
        (None, &self.text)
    }
}

/// The statements of `sql`, leaving out those that are only comments.
pub(super) fn statements(sql: &str) -> Vec<Statement<'_>> {
    let mut all = vec![Statement::default()];
    let (mut rest, mut previous) = (sql, "");
    while let (Some(statement), false) = (all.last_mut(), rest.is_empty()) {
        let (token, after) = rest.split_at(token_length(rest, previous));
        match token.strip_prefix(':').filter(|name| name.starts_with(starts_word)) {
            _ if token == ";" => all.push(Statement::default()),
            Some(name) => {
                if !statement.names.contains(&name) {
                    statement.names.push(name);
                }
                let number = statement.names.iter().take_while(|known| **known != name).count() + 1;
                statement.text += &format!("${number}");
            }
            None => {
                if statement.verb.is_empty() && token.starts_with(starts_word) {
                    statement.verb = token.to_lowercase();
                }
                statement.text += token;
            }
        }
        (rest, previous) = (after, token);
    }
    all.retain(|statement| !statement.verb.is_empty());
    all
}

fn starts_word(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub(super) fn continues_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the token that starts `text`. One that never ends takes the rest, for the server to refuse.
fn token_length(text: &str, previous: &str) -> usize {
    let word_end =
        |from: usize| text[from..].find(|c| !continues_word(c)).map_or(text.len(), |end| from + end);
    let through =
        |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    match text.as_bytes() {
        [b'\'', ..] if previous.eq_ignore_ascii_case("e") => escape_string_length(text),
        // A doubled quote reads as two strings in a row, which comes to the same.
        [b'\'' | b'"', ..] => through(1, &text[..1]),
        [b'-', b'-', ..] => through(2, "\n"),
        [b'/', b'*', ..] => comment_length(text),
        [b':', b':', ..] => 2,
        // After a word, as in `list[1:n]`, a colon is a slice's.
        [b':', ..] if !previous.ends_with(continues_word) => word_end(1),
        [b'$', ..] if !previous.ends_with(continues_word) && text[word_end(1)..].starts_with('$') => {
            let tag = &text[..=word_end(1)];
            through(tag.len(), tag)
        }
        _ => word_end(0).max(text.ceil_char_boundary(1)),
    }
}

fn escape_string_length(text: &str) -> usize {
    let mut at = 1;
    loop {
        match text.as_bytes().get(at..) {
            Some([b'\\', ..] | [b'\'', b'\'', ..]) => at += 2,
            Some([b'\'', ..]) => return at + 1,
            Some([_, ..]) => at += 1,
            _ => return text.len(),
        }
    }
}

/// Block comments nest.
fn comment_length(text: &str) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes()[at..] {
            [b'/', b'*', ..] => (at, depth) = (at + 2, depth + 1),
            [b'*', b'/', ..] => (at, depth) = (at + 2, depth - 1),
            [_, ..] => at += 1,
            [] => break,
        }
    }
    at
}

#[cfg(test)]
mod tests {
    use super::statements;

    #[test]
    fn placeholders_and_semicolons_count_only_in_code() {
        for (sql, expected) in [
            ("SELECT :a::text, :größe, :a;", r#"select: SELECT $1::text, $2, $1 ["a", "größe"]"#),
            (
                "SELECT ':a;', 'it''s :b', \":c\", x[1:n]",
                r#"select: SELECT ':a;', 'it''s :b', ":c", x[1:n] []"#,
            ),
            (r"SELECT E'\':a', '\', :b", r#"select: SELECT E'\':a', '\', $1 ["b"]"#),
            ("SELECT $t$ $$ :a; $t$, :b", r#"select: SELECT $t$ $$ :a; $t$, $1 ["b"]"#),
            ("/* a /* :b; */ c */ (Table t); -- :d;", "table: /* a /* :b; */ c */ (Table t) []"),
            ("DELETE :a;;END", r#"delete: DELETE $1 ["a"] | end: END []"#),
            (r"SELECT e'é\", r"select: SELECT e'é\ []"),
        ] {
            let shown =
                statements(sql).into_iter().map(|it| format!("{}: {} {:?}", it.verb, it.text, it.names));
            assert_eq!(shown.collect::<Vec<_>>().join(" | "), expected);
        }
    }
}
