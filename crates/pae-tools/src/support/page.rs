//! The readable part of an HTML page: its title, text and links, without menus and scripts.

use std::{
    io::{self, Read},
    time::{Duration, Instant},
};

use encoding_rs::Encoding;
use html2text::{Element, Handle, RcDom, config, render::TrivialDecorator};

/// Browsers stop nesting here too. Deeper trees would overflow the stack while they are rendered.
const MAX_DEPTH: usize = 512;
/// Parsing takes time quadratic in the nesting, which is known only afterwards.
const MAX_PARSE_TIME: Duration = Duration::from_secs(5);
const NOT_CONTENT: [&str; 9] =
    ["footer", "iframe", "nav", "noscript", "script", "select", "style", "svg", "template"];
/// Blocks that `html2text` takes for inline text, so that their words would run together.
const BLOCKS: [&str; 8] =
    ["address", "article", "aside", "button", "figcaption", "header", "section", "summary"];

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) title: String,
    pub(crate) text: String,
    /// As the page spells them, so perhaps relative.
    pub(crate) links: Vec<String>,
}

impl Page {
    pub(crate) fn from_html(html: &str) -> Result<Self, String> {
        let dom = parse(html)?;
        let line_break = last_leaf(&parse("<br>")?.document);
        let (mut title, mut heading, mut links) = (None, None, Vec::new());
        let mut pending = vec![(dom.document.clone(), 0)];
        while let Some((node, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(format!("its HTML nests more than {MAX_DEPTH} levels deep"));
            }
            match tag(&node) {
                "title" => title = title.or(Some(node.clone())),
                "h1" => heading = heading.or(Some(node.clone())),
                "a" => links.extend(attribute(&node, "href")),
                _ => {}
            }
            // Plain text needs none of these numbers, and huge ones overflow in the renderer.
            if let Element { attrs, .. } = &node.data {
                attrs
                    .borrow_mut()
                    .retain(|attr| !matches!(&*attr.name.local, "colspan" | "rowspan" | "start"));
            }
            let mut children = node.children.borrow_mut();
            children
                .retain(|child| !NOT_CONTENT.contains(&tag(child)) && attribute(child, "hidden").is_none());
            pending.extend(children.iter().rev().map(|child| (child.clone(), depth + 1)));
            if BLOCKS.contains(&tag(&node)) {
                children.insert(0, line_break.clone());
                children.push(line_break.clone());
            }
        }
        let title = title.or(heading).map(render).transpose()?.unwrap_or_default();
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self { title, text: render(dom.document.clone())?, links })
    }
}

/// The encoding that a `Content-Type` header, or a `<meta>` tag at the start of a page, declares.
pub(crate) fn declared_encoding(text: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&text[..text.len().min(1024)]).to_ascii_lowercase();
    let label = start.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
        .map(Encoding::output_encoding)
}

fn parse(html: &str) -> Result<RcDom, &'static str> {
    let input = UntilDeadline(html.as_bytes(), Instant::now() + MAX_PARSE_TIME);
    config::plain().parse_html(input).map_err(|_| "its HTML takes too long to parse")
}

fn last_leaf(node: &Handle) -> Handle {
    node.children.borrow().last().map_or_else(|| node.clone(), last_leaf)
}

fn tag(node: &Handle) -> &str {
    match &node.data {
        Element { name, .. } => &name.local,
        _ => "",
    }
}

fn attribute(node: &Handle, name: &str) -> Option<String> {
    let Element { attrs, .. } = &node.data else { return None };
    attrs.borrow().iter().find(|attr| &*attr.name.local == name).map(|attr| attr.value.to_string())
}

fn render(document: Handle) -> Result<String, String> {
    // Wide enough that paragraphs are not wrapped, which would split Chinese words.
    const WIDTH: usize = 100_000;
    let config = config::with_decorator(TrivialDecorator::new()).raw_mode(true).allow_width_overflow();
    let Ok(tree) = config.dom_to_render_tree(&RcDom { document, ..RcDom::default() }) else {
        return Ok(String::new()); // There is nothing to show.
    };
    let text = config.render_to_string(tree, WIDTH).map_err(|e| format!("its HTML cannot be read: {e}"))?;
    let mut lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
    lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
    Ok(lines.join("\n"))
}

struct UntilDeadline<'a>(&'a [u8], Instant);

impl Read for UntilDeadline<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.1 { Err(io::ErrorKind::TimedOut.into()) } else { self.0.read(buffer) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_content_is_kept() {
        let page = Page::from_html(
            "<title>Tea &amp;\n cake</title><style>p{}</style><nav><a href=/home>Home</a></nav>\
             <h1>Prices</h1><script>alert(1)</script><p>Up <b>5%</b>, see <a href=more>more</a>.</p>\
             <p hidden>psst</p><table><tr><td>tea<td>3</table>\
             <section>One</section><section>Two</section><footer>Legal</footer>",
        )
        .unwrap();
        assert_eq!(page.title, "Tea & cake");
        let words: Vec<_> = page.text.split_whitespace().collect();
        assert_eq!(words.join(" "), "Prices Up 5%, see more. tea 3 One Two");
        assert_eq!(page.links, ["more"]);
    }

    #[test]
    fn odd_pages_do_no_harm() {
        let huge = format!("<table><tr><td colspan={0}>a<td colspan={0} rowspan={0}>b</table>", usize::MAX);
        assert_eq!(Page::from_html(&huge).unwrap().text, "a\nb");
        assert_eq!(Page::from_html("<title></title>").unwrap().text, "");
        for (open, levels) in [("<div>", 1), ("<blockquote>", 1), ("<ul><li>", 2), ("<table><tr><td>", 4)] {
            let nested = |depth: usize| Page::from_html(&format!("{}x", open.repeat(depth / levels)));
            assert_eq!(nested(MAX_DEPTH - 8).unwrap().text, "x", "{open}");
            assert!(nested(2 * MAX_DEPTH).err().unwrap().contains("levels deep"));
        }
    }
}
