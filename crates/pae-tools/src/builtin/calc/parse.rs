//! The grammar of `calc`, by precedence climbing.

use rust_decimal::Decimal;

use crate::builtin::number;

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

pub(super) enum Expr<'a> {
    Number(Decimal),
    Text(&'a str),
    Name(&'a str),
    List(Vec<Self>),
    Call(&'a str, Vec<Self>),
    Negate(Box<Self>),
    Not(Box<Self>),
    /// Applied from left to right. It is flat so that a long sum is not a deep tree.
    Chain(Box<Self>, Vec<(Operator, Self)>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

const COMPARISON: u8 = 3;
const POWER: u8 = 6;

/// Spellings with their binding strength. One that starts another comes after it.
const OPERATORS: &[(&str, Operator, u8)] = &[
    ("or", Operator::Or, 1),
    ("||", Operator::Or, 1),
    ("and", Operator::And, 2),
    ("&&", Operator::And, 2),
    ("==", Operator::Equal, COMPARISON),
    ("=", Operator::Equal, COMPARISON),
    ("!=", Operator::Unequal, COMPARISON),
    ("<>", Operator::Unequal, COMPARISON),
    ("<=", Operator::AtMost, COMPARISON),
    ("<", Operator::Less, COMPARISON),
    (">=", Operator::AtLeast, COMPARISON),
    (">", Operator::Greater, COMPARISON),
    ("+", Operator::Add, 4),
    ("-", Operator::Subtract, 4),
    ("−", Operator::Subtract, 4),
    ("**", Operator::Power, POWER),
    ("^", Operator::Power, POWER),
    ("*", Operator::Multiply, 5),
    ("×", Operator::Multiply, 5),
    ("/", Operator::Divide, 5),
    ("÷", Operator::Divide, 5),
    ("%", Operator::Remainder, 5),
];

pub(super) fn parse(source: &str) -> Result<Expr<'_>, String> {
    if source.len() > MAX_BYTES {
        return Err("the expression is longer than 1 MiB; pass lists in `values`".into());
    }
    let mut parser = Parser { source, rest: source.trim_start(), depth: 0 };
    let expression = parser.expression(0)?;
    if parser.rest.is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    source: &'a str,
    /// What is left to read. It never starts with a space.
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// Reads operands joined by operators that bind at least as strongly as `weakest`.
    fn expression(&mut self, weakest: u8) -> Result<Expr<'a>, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("the expression nests more than {MAX_DEPTH} levels deep"));
        }
        let first = self.operand()?;
        let mut links = Vec::new();
        while let Some(&(spelling, operator, strength)) =
            OPERATORS.iter().find(|(spelling, ..)| self.sees(spelling)).filter(|found| found.2 >= weakest)
        {
            self.take(spelling.len());
            links.push((operator, self.expression(POWER.min(strength + 1))?));
        }
        self.depth -= 1;
        Ok(if links.is_empty() { first } else { Expr::Chain(Box::new(first), links) })
    }

    fn operand(&mut self) -> Result<Expr<'a>, String> {
        if self.eat("-") || self.eat("−") {
            Ok(Expr::Negate(Box::new(self.expression(POWER)?)))
        } else if self.eat("+") {
            self.expression(POWER)
        } else if self.eat("not") || self.eat("!") {
            Ok(Expr::Not(Box::new(self.expression(COMPARISON)?)))
        } else if self.eat("(") {
            let inner = self.expression(0)?;
            if self.eat(")") { Ok(inner) } else { Err(self.expected("`)`")) }
        } else if self.eat("[") {
            self.items("]").map(Expr::List)
        } else {
            match self.rest.chars().next() {
                Some('0'..='9' | '.') => self.number(),
                Some(quote @ ('"' | '\'')) => {
                    let length = self.rest[1..].find(quote).ok_or_else(|| self.expected("a closed quote"))?;
                    Ok(Expr::Text(&self.take(length + 2)[1..=length]))
                }
                Some(letter) if in_name(letter) => {
                    let name = self.take(self.rest.find(|c| !in_name(c)).unwrap_or(self.rest.len()));
                    Ok(if self.eat("(") { Expr::Call(name, self.items(")")?) } else { Expr::Name(name) })
                }
                _ => Err(self.expected("a number or a name")),
            }
        }
    }

    fn number(&mut self) -> Result<Expr<'a>, String> {
        let mut previous = ' ';
        let end = self.rest.find(|c: char| {
            let signs_exponent = matches!((std::mem::replace(&mut previous, c), c), ('e' | 'E', '+' | '-'));
            !(signs_exponent || matches!(c, '0'..='9' | '.' | 'e' | 'E'))
        });
        let text = self.take(end.unwrap_or(self.rest.len()));
        number::parse(text)
            .map(Expr::Number)
            .ok_or_else(|| format!("`{text}` is not a number of up to 28 digits"))
    }

    fn items(&mut self, close: &str) -> Result<Vec<Expr<'a>>, String> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(self.expression(0)?);
        }
        Ok(items)
    }

    fn sees(&self, token: &str) -> bool {
        self.rest.get(..token.len()).is_some_and(|start| start.eq_ignore_ascii_case(token))
            && !(token.starts_with(in_name) && self.rest[token.len()..].starts_with(in_name))
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.sees(token);
        if found {
            self.take(token.len());
        }
        found
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest.trim_start();
        taken
    }

    fn expected(&self, what: &str) -> String {
        if self.rest.is_empty() {
            return format!("expected {what} at the end of the expression");
        }
        let place = self.source[..self.source.len() - self.rest.len()].chars().count() + 1;
        format!("expected {what} at character {place}, but found `{:.20}`", self.rest)
    }
}

fn in_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.')
}
