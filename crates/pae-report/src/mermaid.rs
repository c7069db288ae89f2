//! The plan as a Mermaid flowchart.

use pae_core::Report;

use crate::{
    graph_layout::{Bounds, GraphLayout},
    outline::Outline,
    text,
};

/// Mermaid draws nothing past these, unless it is configured to.
const MAX_EDGES: usize = 500;
const MAX_BYTES: usize = 50_000;
const LABEL_WIDTH: usize = 60;
/// The first that fits is taken. The last always does.
const FOLDINGS: [Bounds; 4] = [
    Bounds { stages: MAX_EDGES, per_stage: MAX_EDGES },
    Bounds { stages: 30, per_stage: 12 },
    Bounds { stages: 12, per_stage: 6 },
    Bounds { stages: 6, per_stage: 4 },
];
/// Outlines only, so that they suit light and dark themes.
const CLASSES: &str = "  classDef completed stroke:#2da44e,stroke-width:2px
  classDef failed stroke:#e5484d,stroke-width:3px
  classDef waiting,in_doubt stroke:#d4a72c,stroke-width:3px
  classDef running stroke:#3b82f6,stroke-width:3px
  classDef pending,skipped stroke:#8c959f,stroke-dasharray:4
";

/// The run's plan as a Mermaid flowchart, with each step's status.
pub fn mermaid(report: &Report) -> String {
    let outline = Outline::new(report);
    let mut text = String::new();
    let attempts = [(FOLDINGS[0], true)].into_iter().chain(FOLDINGS.map(|bounds| (bounds, false)));
    for (bounds, opens_groups) in attempts {
        let mut chart =
            Chart { outline: &outline, bounds, opens_groups, text: "flowchart LR\n".into(), edges: 0 };
        chart.add(&outline.top, "n");
        text = chart.text + CLASSES;
        if chart.edges < MAX_EDGES && text.len() < MAX_BYTES {
            break;
        }
    }
    text
}

struct Chart<'a> {
    outline: &'a Outline<'a>,
    bounds: Bounds,
    /// Draw each group as a subgraph, and not as one node.
    opens_groups: bool,
    text: String,
    edges: usize,
}

impl Chart<'_> {
    /// Nodes are numbered after `prefix`, since an id may be a keyword such as `end`, or be used twice.
    fn add(&mut self, steps: &[usize], prefix: &str) {
        let (outline, layout) = (self.outline, GraphLayout::new(self.outline, steps, self.bounds));
        for (place, block) in layout.boxes.iter().enumerate() {
            let (node, (name, call)) = (&outline[block.steps[0]], block.label(outline));
            let (id, status) = (format!("{prefix}{place}"), node.shown_status());
            let (mut lines, mut inner) = (vec![name, call], &[][..]);
            if let [at] = block.steps[..] {
                lines.extend(node.step.description.iter().chain(node.clauses()).cloned());
                lines.extend(node.step.replaced.then(|| "(replaced)".into()));
                inner = outline.group_steps(at);
            }
            if self.opens_groups && !inner.is_empty() {
                // A subgraph has room for one line of title.
                self.text += &format!("  subgraph {id}[\"{}\"]\n", escape(&lines.join(", ")));
                self.add(inner, &format!("{id}_"));
                self.text += &format!("  end\n  class {id} {status}\n");
            } else {
                let lines: Vec<String> = lines.iter().map(|line| escape(line)).collect();
                self.text += &format!("  {id}[\"{}\"]:::{status}\n", lines.join("<br>"));
            }
        }
        for ((from, to), is_critical) in &layout.edges {
            self.text +=
                &format!("  {prefix}{from} {} {prefix}{to}\n", if *is_critical { "==>" } else { "-->" });
        }
        self.edges += layout.edges.len();
    }
}

/// A label may hold HTML, Markdown, icons, formulas and directives, so only plain punctuation is left as it is.
fn escape(label: &str) -> String {
    let label = text::line(label, LABEL_WIDTH);
    let escape = |(at, c): (usize, char)| {
        let is_plain = match c {
            '_' | '-' | '.' => label[..at].ends_with(char::is_alphabetic),
            // Mermaid takes any line that holds `direction LR` for that statement, even in quotes.
            _ if c.is_whitespace() => !label[..at].ends_with("direction"),
            _ => !c.is_ascii_punctuation() || ",'?/".contains(c),
        };
        if is_plain { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    label.char_indices().map(escape).collect()
}
