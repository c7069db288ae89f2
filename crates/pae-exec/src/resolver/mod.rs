//! Evaluates JSONPath queries with `jsonpath-rust`, within bounds.
//!
//! The library is handed one selector and one node at a time. Given a whole query, it would finish every segment before
//! anything could be counted, and `[0,0]` thirty times over has a billion matches.

mod patterns;

use std::{
    cell::RefCell,
    io,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
};

use foldhash::HashMap;
use jsonpath_rust::{
    parser::{
        model::{
            Comparable, Filter, FilterAtom, FnArg, JpQuery, Literal, Segment, Selector, SingularQuery,
            SingularQuerySegment, Test, TestFunction,
        },
        parse_json_path,
    },
    query::{JsonPathEvalContext, Query, state::State},
};
use pae_core::{MAX_RESULT_BYTES, Resolver};
use serde_json::Value;

use self::patterns::{Extent, Pattern};

const MOST_CACHED: usize = 1024;
/// A query may visit this many nodes, and `VISITS_PER_NODE` more for each node of its value.
const FREE_VISITS: usize = 1_000_000;
const VISITS_PER_NODE: usize = 32;
/// One visit takes about as long as comparing this many values. So many bytes of text count as one value.
const COMPARISONS_PER_VISIT: usize = 64;
const BYTES_PER_VALUE: usize = 64;

thread_local! {
    /// The library's compiled patterns. It meets one only inside the argument of another function.
    static PATTERNS: RefCell<JsonPathEvalContext> = RefCell::new(JsonPathEvalContext::with_regex_cache());
}

/// The [`Resolver`] for RFC 9535 paths. A query's work is at most proportional to the value that it reads.
///
/// It expects paths that the checker has accepted, which bounds their length and nesting.
///
/// ```
/// use pae_core::Resolver;
/// use serde_json::json;
///
/// let orders = json!([{"id": 1, "total": 40}, {"id": 2, "total": 250}]);
/// let large = pae_exec::JsonPathResolver::default().query("$[?@.total > 100].id", &orders);
/// assert_eq!(large, Ok(vec![json!(2)]));
/// ```
#[derive(Debug, Default)]
pub struct JsonPathResolver {
    parsed: Mutex<HashMap<String, Arc<JpQuery>>>,
}

impl Resolver for JsonPathResolver {
    fn query(&self, path: &str, root: &Value) -> Result<Vec<Value>, String> {
        let query = self.parse(path)?;
        let matches = PATTERNS.with_borrow_mut(|patterns| {
            Walk { root, patterns, compiled: HashMap::default(), visits: 0, allowed: None }
                .segments(&query.segments, root)
        })?;
        // Matches may overlap, so their copies can be far larger than the value.
        serde_json::to_writer(Room(MAX_RESULT_BYTES), &matches)
            .map_err(|_| format!("the matches are larger than {} MiB", MAX_RESULT_BYTES >> 20))?;
        Ok(matches.into_iter().cloned().collect())
    }
}

impl JsonPathResolver {
    fn parse(&self, path: &str) -> Result<Arc<JpQuery>, String> {
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(query) = parsed.get(path) {
            return Ok(Arc::clone(query));
        }
        let query = Arc::new(parse_json_path(path).map_err(|error| format!("the path is invalid: {error}"))?);
        if parsed.len() >= MOST_CACHED {
            parsed.clear();
        }
        parsed.insert(path.into(), Arc::clone(&query));
        Ok(query)
    }
}

/// One evaluation.
struct Walk<'a, 'v> {
    root: &'v Value,
    patterns: &'a mut JsonPathEvalContext,
    /// The patterns that have been paid for.
    compiled: HashMap<(String, Extent), Rc<Pattern>>,
    visits: usize,
    /// Worked out only once the free visits are spent, since that reads the whole value.
    allowed: Option<usize>,
}

impl<'v> Walk<'_, 'v> {
    fn segments(&mut self, segments: &[Segment], start: &'v Value) -> Result<Vec<&'v Value>, String> {
        let mut nodes = vec![start];
        for segment in segments {
            for node in std::mem::take(&mut nodes) {
                self.segment(segment, node, &mut nodes)?;
            }
        }
        Ok(nodes)
    }

    fn segment(
        &mut self,
        segment: &Segment,
        node: &'v Value,
        found: &mut Vec<&'v Value>,
    ) -> Result<(), String> {
        match segment {
            Segment::Selector(selector) => self.selector(selector, node, found),
            Segment::Selectors(several) => several.iter().try_for_each(|one| self.selector(one, node, found)),
            Segment::Descendant(inner) => {
                self.segment(inner, node, found)?;
                children(node).try_for_each(|child| self.segment(segment, child, found))
            }
        }
    }

    fn selector(
        &mut self,
        selector: &Selector,
        node: &'v Value,
        found: &mut Vec<&'v Value>,
    ) -> Result<(), String> {
        if let Selector::Filter(filter) = selector {
            for child in children(node) {
                if self.holds(filter, child)? {
                    found.push(child);
                }
            }
            return self.spend(1);
        }
        let alone = JpQuery::new(vec![Segment::Selector(selector.clone())]);
        let selected = alone.execute_with_context(node, self.patterns).map_err(|error| error.to_string())?;
        self.spend(1 + selected.len())?;
        found.extend(selected.into_iter().map(|one| one.val));
        Ok(())
    }

    fn holds(&mut self, filter: &Filter, node: &'v Value) -> Result<bool, String> {
        self.spend(1)?;
        let atom = match filter {
            Filter::Or(parts) => {
                return parts.iter().try_fold(false, |any, part| Ok(any || self.holds(part, node)?));
            }
            Filter::And(parts) => {
                return parts.iter().try_fold(true, |all, part| Ok(all && self.holds(part, node)?));
            }
            Filter::Atom(atom) => atom,
        };
        match atom {
            FilterAtom::Filter { expr, not } => return Ok(self.holds(expr, node)? != *not),
            FilterAtom::Test { expr, not } => {
                if let Some(exists) = self.exists(expr, node)? {
                    return Ok(exists != *not);
                }
            }
            FilterAtom::Comparison(comparison) => {
                let (left, right) = comparison.vals();
                if let (Some(left), Some(right)) = (self.operand(left, node)?, self.operand(right, node)?) {
                    self.spend(comparisons(left, right) / COMPARISONS_PER_VISIT)?;
                }
            }
        }
        let at_node = State { root: self.root, ..State::root(node) };
        Ok(atom.process_with_context(at_node, self.patterns).ok_val() == Some(Value::Bool(true)))
    }

    /// Whether a query or a pattern matches anything. Any other function is only rehearsed.
    fn exists(&mut self, test: &Test, node: &'v Value) -> Result<Option<bool>, String> {
        let matches = match test {
            Test::RelQuery(segments) => self.segments(segments, node)?,
            Test::AbsQuery(query) => self.segments(&query.segments, self.root)?,
            Test::Function(function) => {
                return match &**function {
                    TestFunction::Match(text, pattern) => {
                        self.matches(text, pattern, Extent::Whole, node).map(Some)
                    }
                    TestFunction::Search(text, pattern) => {
                        self.matches(text, pattern, Extent::Part, node).map(Some)
                    }
                    function => self.rehearse_call(function, node).map(|_| None),
                };
            }
        };
        Ok(Some(!matches.is_empty()))
    }

    fn matches(
        &mut self,
        text: &FnArg,
        pattern: &FnArg,
        extent: Extent,
        node: &'v Value,
    ) -> Result<bool, String> {
        let (Some(text), Some(source)) = (self.text(text, node)?, self.text(pattern, node)?) else {
            return Ok(false);
        };
        let key = (source, extent);
        let pattern = match self.compiled.get(&key) {
            Some(pattern) => pattern.clone(),
            None => {
                let pattern = Pattern::get(&key.0, extent)?;
                self.spend(pattern.cost)?;
                self.compiled.entry(key).or_insert(pattern).clone()
            }
        };
        self.spend(pattern.cost_of(&text))?;
        Ok(pattern.matches(&text))
    }

    /// The text that an argument stands for, if it is one.
    fn text(&mut self, argument: &FnArg, node: &'v Value) -> Result<Option<String>, String> {
        let found = match argument {
            FnArg::Literal(Literal::String(text)) => return Ok(Some(text.clone())),
            FnArg::Test(test) => match &**test {
                Test::Function(function) if let TestFunction::Value(inner) = &**function => {
                    return self.text(inner, node);
                }
                test => self.nodes(test, node)?,
            },
            _ => Vec::new(),
        };
        Ok(match found[..] {
            [Value::String(text)] => Some(text.clone()),
            _ => None,
        })
    }

    /// The node that one side of a comparison stands for, if it is one.
    fn operand(&mut self, side: &Comparable, node: &'v Value) -> Result<Option<&'v Value>, String> {
        let (start, path) = match side {
            Comparable::Literal(_) => return Ok(None),
            Comparable::Function(function) => return self.rehearse_call(function, node),
            Comparable::SingularQuery(SingularQuery::Current(path)) => (node, path),
            Comparable::SingularQuery(SingularQuery::Root(path)) => (self.root, path),
        };
        Ok(path.iter().try_fold(start, |value, segment| match segment {
            SingularQuerySegment::Name(name) => value.get(name),
            SingularQuerySegment::Index(index) => {
                let items = value.as_array()?;
                items.get(index.checked_rem_euclid(items.len() as i64)? as usize)
            }
        }))
    }

    /// The library runs the queries in a function's arguments whole. Running them here first shows that they end, and
    /// what the function will cost. Gives the node that the call stands for, if it is one.
    fn rehearse_call(
        &mut self,
        function: &TestFunction,
        node: &'v Value,
    ) -> Result<Option<&'v Value>, String> {
        let arguments = match function {
            TestFunction::Custom(_, arguments) => arguments.iter().collect(),
            TestFunction::Length(only) => vec![&**only],
            TestFunction::Value(only) | TestFunction::Count(only) => vec![only],
            TestFunction::Search(text, pattern) | TestFunction::Match(text, pattern) => {
                return self.matches(text, pattern, Extent::Part, node).map(|_| None);
            }
        };
        let mut values = Vec::new();
        for argument in arguments {
            match argument {
                FnArg::Literal(_) => {}
                FnArg::Filter(filter) => drop(self.holds(filter, node)?),
                FnArg::Test(test) => values.extend(self.nodes(test, node)?),
            }
        }
        let work = match (function, &values[..]) {
            (TestFunction::Value(_), [only]) => return Ok(Some(only)),
            (TestFunction::Length(_), [text @ Value::String(_)]) => weight(text),
            // `any_of` and its like compare each item of one list with each of another.
            (TestFunction::Custom(name, _), [Value::Array(items), list]) if name.ends_with("_of") => {
                items.len().max(1).saturating_mul(weight(list))
            }
            (TestFunction::Custom(..), [.., list]) => weight(list),
            _ => 0,
        };
        self.spend(work / COMPARISONS_PER_VISIT).map(|()| None)
    }

    /// The nodes that a function's argument stands for.
    fn nodes(&mut self, test: &Test, node: &'v Value) -> Result<Vec<&'v Value>, String> {
        match test {
            Test::RelQuery(segments) => self.segments(segments, node),
            Test::AbsQuery(query) => self.segments(&query.segments, self.root),
            Test::Function(function) => self.rehearse_call(function, node).map(Vec::from_iter),
        }
    }

    fn spend(&mut self, visits: usize) -> Result<(), String> {
        self.visits = self.visits.saturating_add(visits);
        if self.visits <= FREE_VISITS {
            return Ok(());
        }
        let allowed = *self.allowed.get_or_insert_with(|| FREE_VISITS + VISITS_PER_NODE * count(self.root));
        if self.visits > allowed {
            return Err(format!(
                "the path visits more than {allowed} values; use fewer `..` and repeated selectors, and simpler patterns"
            ));
        }
        Ok(())
    }
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    let fields = node.as_object().into_iter().flat_map(|fields| fields.values());
    node.as_array().into_iter().flatten().chain(fields)
}

fn count(node: &Value) -> usize {
    1 + children(node).map(count).sum::<usize>()
}

/// The values in `node`, with text counted by its length.
fn weight(node: &Value) -> usize {
    1 + node.as_str().map_or(0, str::len) / BYTES_PER_VALUE + children(node).map(weight).sum::<usize>()
}

/// The most that comparing two nodes takes, in the units of [`weight`].
fn comparisons(left: &Value, right: &Value) -> usize {
    1 + match (left, right) {
        (Value::String(left), Value::String(right)) => left.len().min(right.len()) / BYTES_PER_VALUE,
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            left.iter().zip(right).map(|(left, right)| comparisons(left, right)).sum()
        }
        (Value::Object(left), Value::Object(right)) if left.len() == right.len() => {
            left.iter().map(|(name, left)| right.get(name).map_or(1, |right| comparisons(left, right))).sum()
        }
        _ => 0,
    }
}

/// Discards what is written, and fails after this many bytes.
struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = self.0.checked_sub(bytes.len()).ok_or(io::ErrorKind::StorageFull)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn query(path: &str, root: &Value) -> Result<Vec<Value>, String> {
        JsonPathResolver::default().query(path, root)
    }

    #[test]
    fn several_selectors_keep_the_order_of_their_nodes() {
        let rows = json!([{"a": 1, "b": 2}, {"a": 3, "b": 4}]);
        assert_eq!(json!(query("$[*]['a','b']", &rows).unwrap()), json!([1, 2, 3, 4]));
    }

    #[test]
    fn a_path_that_doubles_its_matches_is_stopped_wherever_it_stands() {
        let nested = (0..50).fold(json!(1), |inner, _| json!([inner]));
        let doubling = "[0,0]".repeat(45);
        for path in [format!("${doubling}"), format!("$[?count(@{doubling}) > 0]")] {
            assert!(query(&path, &nested).unwrap_err().contains("visits more than"), "{path}");
        }
    }

    #[test]
    fn overlapping_matches_are_measured_before_they_are_copied() {
        let large = json!([["x".repeat(1 << 20)]]);
        let hundred = ["0"; 100].join(",");
        let error = query(&format!("$[{hundred}][{hundred}]"), &large).unwrap_err();
        assert_eq!(error, "the matches are larger than 32 MiB");
    }

    #[test]
    fn a_pattern_that_is_too_large_or_too_slow_is_refused() {
        let error = query(r"$[?match(@, '(\\w{500}){500}')]", &json!(vec!["a"; 2000])).unwrap_err();
        assert!(error.contains("is too large"), "{error}");
        let error = query("$[?search(@, 'a[ab]{9000}c')]", &json!(["ab".repeat(1 << 18)])).unwrap_err();
        assert!(error.contains("simpler patterns"), "{error}");
        let texts = json!(["ab", "abc", "a\r", 7]);
        assert_eq!(query("$[?match(@, 'x|a.')]", &texts), Ok(vec![json!("ab")]));
        assert_eq!(query("$[?search(value(@), 'c') || match(@, '(')]", &texts), Ok(vec![json!("abc")]));
    }

    #[test]
    fn comparing_large_values_counts_as_work() {
        let long = "x".repeat(4 << 20);
        let root = json!({"rows": vec![0; 2000], "ids": Vec::from_iter(0..20_000), "a": long, "b": long});
        for filter in ["$.a == $.b", "value($.a) == $.b", "length($.a) > 0", "subset_of($.ids, $.ids)"] {
            let error = query(&format!("$.rows[?{filter}]"), &root).unwrap_err();
            assert!(error.contains("visits more than"), "{filter}: {error}");
        }
        assert_eq!(query("$.rows[?in(@, $.rows) && @ != $.ids]", &root).unwrap().len(), 2000);
    }

    /// The manual lists these.
    #[test]
    fn the_library_departs_from_the_standard() {
        let root = json!({"unit price": 2, "wanted": [2], "tiny": 1e-17, "name": "ADA"});
        let cases = [
            ("$[?in(@, $.wanted)]", "unit price"),
            ("$.unit price", "unit price"),
            ("$[?@ == 0]", "tiny"),
            ("$[?search(@, '(?i)ada')]", "name"),
        ];
        for (path, field) in cases {
            assert_eq!(query(path, &root), Ok(vec![root[field].clone()]), "{path}");
        }
    }

    #[test]
    fn the_cache_of_paths_is_bounded() {
        let resolver = JsonPathResolver::default();
        for end in 0..MOST_CACHED + 5 {
            assert_eq!(resolver.query(&format!("$[:{end}]"), &json!([7])).unwrap().len(), end.min(1));
        }
        assert!(resolver.parsed.lock().unwrap().len() <= MOST_CACHED);
    }
}
