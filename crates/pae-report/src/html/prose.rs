//! The answer's Markdown as HTML. Raw HTML, images and links that are not for the web or mail stay text.

use pulldown_cmark::{
    CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream,
};

use crate::excerpt::Excerpt;

const MARK: &str = r#"<mark title="No tool's result holds this number">"#;

/// Formats `answer`, and marks the `flagged` numbers in it.
pub(super) fn html(answer: &Excerpt, flagged: &[String]) -> String {
    let events = if answer.is_json {
        let block = Tag::CodeBlock(CodeBlockKind::Indented);
        vec![Event::Start(block), Event::Text(answer.text.as_str().into()), Event::End(TagEnd::CodeBlock)]
    } else {
        tame(&answer.text)
    };
    let marked = TextMergeStream::new(events.into_iter()).flat_map(|event| match event {
        Event::Text(text) => mark(&text, flagged),
        other => vec![other],
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, marked);
    html
}

fn tame(source: &str) -> Vec<Event<'_>> {
    let mut parser = Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter();
    let mut events = Vec::new();
    while let Some((event, range)) = parser.next() {
        events.push(match event {
            Event::Start(tag) if is_refused(&tag) => {
                let mut open = 1;
                while open > 0 {
                    match parser.next() {
                        Some((Event::Start(_), _)) => open += 1,
                        Some((Event::End(_), _)) | None => open -= 1,
                        Some(_) => {}
                    }
                }
                Event::Text(source[range].into())
            }
            // The words of a link may mislead, so its tooltip is its address.
            Event::Start(Tag::Link { link_type, dest_url, id, .. }) => {
                Event::Start(Tag::Link { link_type, title: dest_url.clone(), dest_url, id })
            }
            Event::Start(Tag::Heading { level, .. }) => {
                Event::Start(Tag::Heading { level: demote(level), id: None, classes: vec![], attrs: vec![] })
            }
            Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(demote(level))),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
            // Plain text is far more common than Markdown that is wrapped by hand.
            Event::SoftBreak => Event::HardBreak,
            other => other,
        });
    }
    events
}

fn is_refused(tag: &Tag) -> bool {
    match tag {
        Tag::Image { .. } => true,
        Tag::Link { link_type: LinkType::Email, .. } => false,
        Tag::Link { dest_url, .. } => {
            !["https://", "http://", "mailto:"].iter().any(|scheme| dest_url.starts_with(scheme))
        }
        _ => false,
    }
}

/// The page's own headings take the first two levels.
fn demote(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6)
}

fn mark(text: &str, flagged: &[String]) -> Vec<Event<'static>> {
    let is_digit = |c: char| matches!(c, '0'..='9' | '０'..='９');
    let plain = |text: &str| Event::Text(text.to_owned().into());
    let (mut events, mut done) = (Vec::new(), 0);
    for (at, _) in text.match_indices(is_digit) {
        let before = &text[..at];
        let is_inside = before.ends_with(|c: char| c.is_ascii_alphabetic())
            || before.strip_suffix([',', '.']).unwrap_or(before).ends_with(is_digit);
        if at < done || is_inside {
            continue;
        }
        let is_here = |number: &&String| {
            let rest = text[at..].strip_prefix(number.as_str());
            rest.is_some_and(|rest| !rest.strip_prefix([',', '.']).unwrap_or(rest).starts_with(is_digit))
        };
        if let Some(number) = flagged.iter().filter(is_here).max_by_key(|number| number.len()) {
            let [open, close] = [MARK, "</mark>"].map(|tag| Event::InlineHtml(tag.into()));
            events.extend([plain(&text[done..at]), open, plain(number), close]);
            done = at + number.len();
        }
    }
    events.push(plain(&text[done..]));
    events
}
