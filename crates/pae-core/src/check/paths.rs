//! Follows a reference's path through the shape of its source, to find what it gives or why it cannot.

use jsonpath_rust::parser::model::{Comparable, Filter, FilterAtom, Segment, Selector, SingularQuery, Test};

use super::shape::{Shape, Types};
use crate::{
    ProblemKind,
    plan::{
        compile::Log,
        expr::{Reference, selector_of},
    },
    value::{
        place::{Member, Place},
        wording::{closest, did_you_mean, list, quote},
    },
};

pub(super) struct PathCheck<'a> {
    pub(super) reference: &'a Reference,
    pub(super) place: &'a Place<'a>,
    /// Whether a condition may keep the reference from ever being followed.
    pub(super) guarded: bool,
    pub(super) opens_text: bool,
    pub(super) log: &'a mut Log,
}

impl PathCheck<'_> {
    /// The shape of what the reference gives.
    pub(super) fn follow<'s>(&mut self, source: Shape<'s>) -> Shape<'s> {
        let path = &self.reference.path;
        let mut shape = source;
        // A result that is text, or the only field of one, may well be JSON. Other text seldom is.
        let mut is_result = true;
        for (at, segment) in path.segments().iter().enumerate() {
            if let (Segment::Selector(Selector::Filter(_)), _)
            | (Segment::Selector(Selector::Wildcard), Some(Segment::Selector(Selector::Name(_)))) =
                (segment, path.segments().get(at + 1))
            {
                self.read_as_records(&shape);
            }
            let is_result =
                std::mem::replace(&mut is_result, shape.names().len() == 1 || shape.holds_results());
            shape = match segment {
                _ if self.opens_text
                    && shape.types().without_null() == Types::STRING
                    && shape.may_spell_json() =>
                {
                    if !is_result && !shape.is_value() {
                        self.warn(|| "the path goes into text, which fails unless that text is JSON".into());
                    }
                    Shape::ANY
                }
                Segment::Selector(selector) => self.select(&shape, selector).unwrap_or_else(|| {
                    self.ruled_out(&shape, selector);
                    Shape::ANY
                }),
                Segment::Selectors(several) => {
                    let selected = several.iter().filter_map(|selector| self.select(&shape, selector));
                    Shape::either(selected).unwrap_or(Shape::ANY)
                }
                Segment::Descendant(_) => Shape::ANY,
            };
        }
        if path.is_singular() { shape } else { Shape::list_of(shape) }
    }

    /// Finds a path that takes a page, such as `{"rows": […], "meta": {}}`, for the list in it. A field of unknown
    /// form keeps such a path from being ruled out, and it would then give `[]` without a word.
    fn read_as_records(&mut self, shape: &Shape<'_>) {
        let is_list =
            |name: &&str| shape.field(name).is_some_and(|it| it.types().without_null() == Types::LIST);
        let is_page = matches!(shape, Shape::Schema(..))
            && !shape.types().overlaps(Types::LIST)
            && shape.child().is_some_and(|it| it.types().overlaps(Types::OBJECT) && it.names().is_empty());
        if is_page && let Some(name) = shape.names().into_iter().find(is_list) {
            self.log.problem(ProblemKind::Slip, self.place, || {
                let (path, field) = (self.reference.quoted(), quote(name));
                format!("{path}: this reads an object as a list of records; did you mean its field {field}?")
            });
        }
    }

    fn select<'s>(&mut self, shape: &Shape<'s>, selector: &Selector) -> Option<Shape<'s>> {
        match selector {
            Selector::Name(name) => {
                let field = shape.field(name)?;
                if !shape.declares(name)
                    && let Some(meant) = closest(name, shape.names())
                {
                    self.warn(|| format!("no field {} is declared (did you mean `{meant}`?)", quote(name)));
                }
                Some(field)
            }
            Selector::Index(index) => shape.item(Some(*index)),
            Selector::Slice(..) => shape.item(None),
            Selector::Wildcard => shape.child(),
            Selector::Filter(filter) => shape.child().inspect(|child| self.filter(filter, child)),
        }
    }

    fn ruled_out(&mut self, shape: &Shape<'_>, selector: &Selector) {
        // A schema speaks for every run. One value does not: a condition may be there to guard against it, and a
        // query that matches nothing in it is no error.
        let excusable = shape.is_value() && (self.guarded || !self.reference.path.is_singular());
        let kind = if excusable { ProblemKind::Slip } else { ProblemKind::Reference };
        self.log.problem(kind, self.place, || {
            format!("{}: {}", self.reference.quoted(), why_not(shape, selector))
        });
    }

    fn filter(&mut self, filter: &Filter, item: &Shape<'_>) {
        match filter {
            Filter::Or(parts) | Filter::And(parts) => parts.iter().for_each(|part| self.filter(part, item)),
            Filter::Atom(FilterAtom::Filter { expr, .. }) => self.filter(expr, item),
            Filter::Atom(FilterAtom::Test { expr, .. }) => {
                let Test::RelQuery(segments) = &**expr else { return };
                let selectors = segments.iter().map(|segment| match segment {
                    Segment::Selector(selector) => Some(selector.clone()),
                    _ => None,
                });
                let Some(selectors) = selectors.collect::<Option<Vec<_>>>() else { return };
                if self.tested(item, &selectors).without_null() == Types::BOOLEAN {
                    self.warn(|| {
                        "the filter tests whether a boolean is there, so it treats `false` like `true`; \
                         compare it with `== true` or `== false`"
                            .into()
                    });
                }
            }
            Filter::Atom(FilterAtom::Comparison(comparison)) => {
                let (left, right) = comparison.vals();
                let (left, right) = (self.compared(item, left), self.compared(item, right));
                if !left.overlaps(right) && left != Types::NULL && right != Types::NULL {
                    self.warn(|| {
                        format!("the filter compares {left} with {right}, which are never equal or in order")
                    });
                }
            }
        }
    }

    fn compared(&mut self, item: &Shape<'_>, side: &Comparable) -> Types {
        use jsonpath_rust::parser::model::Literal;
        match side {
            Comparable::Literal(Literal::Int(_) | Literal::Float(_)) => Types::NUMBER,
            Comparable::Literal(Literal::String(_)) => Types::STRING,
            Comparable::Literal(Literal::Bool(_)) => Types::BOOLEAN,
            Comparable::Literal(Literal::Null) => Types::NULL,
            Comparable::SingularQuery(SingularQuery::Current(segments)) => {
                self.tested(item, &Vec::from_iter(segments.iter().map(selector_of)))
            }
            _ => Types::ANY,
        }
    }

    /// The types that a filter finds at `@` followed by `selectors`.
    fn tested(&mut self, item: &Shape<'_>, selectors: &[Selector]) -> Types {
        let mut shape = item.clone();
        for selector in selectors {
            let Some(next) = self.select(&shape, selector) else {
                self.warn(|| format!("in the filter, {}", why_not(&shape, selector)));
                return Types::ANY;
            };
            shape = next;
        }
        shape.types()
    }

    fn warn(&mut self, message: impl FnOnce() -> String) {
        self.log.warn(self.place, || format!("{}: {}", self.reference.quoted(), message()));
    }
}

fn why_not(shape: &Shape<'_>, selector: &Selector) -> String {
    let types = shape.types();
    match selector {
        Selector::Name(name) if types.overlaps(Types::OBJECT) => {
            let hint = did_you_mean(name, shape.names());
            format!("there is no field {}{hint}; the fields are {}", quote(name), list(shape.names()))
        }
        Selector::Name(name) if types.overlaps(Types::LIST) => {
            let missing = format!("a list has no field {}", quote(name));
            match shape.item(None) {
                Some(item) if item.field(name).is_none() && !item.names().is_empty() => {
                    format!("{missing}; its items have {}", list(item.names()))
                }
                Some(item) if item.field(name).is_none() => missing,
                _ => {
                    let (first, all) = (format!("[0]{}", Member(name)), format!("[*]{}", Member(name)));
                    format!(
                        "{missing}; write {} for that of the first item, or {} for all",
                        quote(&first),
                        quote(&all)
                    )
                }
            }
        }
        Selector::Name(name) => format!("the value is {types}, which has no field {}", quote(name)),
        Selector::Index(index) if types.overlaps(Types::LIST) => format!("the list has no item [{index}]"),
        _ if types.overlaps(Types::OBJECT) => {
            format!("the value is an object, not a list; its fields are {}", list(shape.names()))
        }
        _ => format!("the value is {types}, which has no items"),
    }
}
