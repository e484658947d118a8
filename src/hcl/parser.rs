//! The structure of a file in the native syntax: attributes and blocks.

use std::{collections::HashSet, rc::Rc};

use super::{Block, Body, Document, Expr};

/// Code that nests deeper than this counts as unreadable, so that no file can exhaust the stack.
const MAX_DEPTH: usize = 200;

/// The engine will say what is wrong, so the error needs no details.
pub(super) struct SyntaxError;

pub(super) type Parsed<T> = Result<T, SyntaxError>;

pub(super) struct Parser<'a> {
    /// The text that is still to be read.
    pub rest: &'a str,
    /// A newline ends an attribute or an object's field, and means nothing inside brackets.
    newlines: Newlines,
    depth: usize,
    /// Interned names. A large file repeats a few names very often, and each is stored only once.
    names: HashSet<Rc<str>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Newlines {
    EndExpressions,
    AreSpaces,
}

#[derive(Default)]
struct Items {
    attributes: Vec<(Rc<str>, Expr)>,
    blocks: Vec<Block>,
}

/// Parses a file. After an error, parsing goes on at the next line that starts with a letter.
pub fn parse(text: &str) -> Document {
    let mut parser = Parser::new(text);
    let mut items = Items::default();
    let mut is_complete = true;
    while parser.has_more() {
        if parser.item(&mut items).is_err() {
            is_complete = false;
            parser.skip_to_next_item();
        }
    }
    Document { body: items.into(), is_complete }
}

/// Parses a value that stands alone, such as that of a `TF_VAR_` variable.
pub fn parse_expression(text: &str) -> Option<Expr> {
    let mut parser = Parser::new(text);
    let expression = parser.nested(Newlines::AreSpaces, Parser::expression).ok()?;
    (!parser.has_more()).then_some(expression)
}

impl From<Items> for Body {
    fn from(items: Items) -> Self {
        Self { attributes: items.attributes.into(), blocks: items.blocks.into() }
    }
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, newlines: Newlines::EndExpressions, depth: 0, names: HashSet::new() }
    }

    fn has_more(&mut self) -> bool {
        self.skip(Newlines::AreSpaces);
        !self.rest.is_empty()
    }

    fn skip_to_next_item(&mut self) {
        let mut lines = self.rest.match_indices('\n').map(|(at, _)| &self.rest[at + 1..]);
        self.rest = lines.find(|line| line.starts_with(|c: char| c.is_ascii_alphabetic())).unwrap_or_default();
    }

    /// Reads an attribute or a block. Terraform 0.11 also takes a quoted name, and a comma after an item.
    fn item(&mut self, items: &mut Items) -> Parsed<()> {
        let name = self.label()?;
        if self.eat("=") {
            items.attributes.push((name, self.expression()?));
        } else {
            let mut labels = Vec::new();
            while !self.eat("{") {
                labels.push(self.label()?);
            }
            let body = self.nested(Newlines::EndExpressions, Self::rest_of_block)?;
            items.blocks.push(Block { kind: name, labels: labels.into(), body });
        }
        self.eat(",");
        Ok(())
    }

    fn rest_of_block(&mut self) -> Parsed<Body> {
        let mut items = Items::default();
        while !self.eat_on_any_line("}") {
            self.item(&mut items)?;
        }
        Ok(items.into())
    }

    fn label(&mut self) -> Parsed<Rc<str>> {
        if !self.eat("\"") {
            return self.name();
        }
        match self.rest_of_string()? {
            Expr::Text(text) => Ok(text),
            _ => Err(SyntaxError),
        }
    }

    pub fn identifier(&mut self) -> Parsed<&'a str> {
        self.skip(self.newlines);
        let length = self.rest.find(|c| !is_in_identifiers(c)).unwrap_or(self.rest.len());
        if length == 0 || self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            return Err(SyntaxError);
        }
        Ok(self.take(length))
    }

    /// Reads an identifier for the syntax tree to keep.
    pub fn name(&mut self) -> Parsed<Rc<str>> {
        self.identifier().map(|name| self.intern(name))
    }

    pub fn intern(&mut self, name: &str) -> Rc<str> {
        let interned = self.names.get(name).cloned().unwrap_or_else(|| name.into());
        self.names.insert(interned.clone());
        interned
    }

    /// Consumes `length` bytes, which must end at a character boundary.
    pub fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// Whether `token` comes next, after any spaces and comments.
    pub fn sees(&mut self, token: &str) -> bool {
        self.skip(self.newlines);
        self.rest.starts_with(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.skip(self.newlines);
        self.eat_here(token)
    }

    pub fn eat_on_any_line(&mut self, token: &str) -> bool {
        self.skip(Newlines::AreSpaces);
        self.eat_here(token)
    }

    /// Consumes `token` if it comes next. Unlike [`Self::eat`], this skips no spaces first.
    pub fn eat_here(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.sees(keyword) && !self.rest[keyword.len()..].starts_with(is_in_identifiers) && self.eat_here(keyword)
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(SyntaxError) }
    }

    /// Reads one level deeper, such as the inside of brackets.
    pub fn nested<T>(&mut self, newlines: Newlines, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(SyntaxError);
        }
        let outer = std::mem::replace(&mut self.newlines, newlines);
        self.depth += 1;
        let inner = read(self);
        self.depth -= 1;
        self.newlines = outer;
        inner
    }

    /// Like [`Self::nested`], where no bracket changes what newlines mean.
    pub fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.nested(self.newlines, read)
    }

    /// Skips spaces and comments.
    pub fn skip(&mut self, newlines: Newlines) {
        let is_space = |c: char| c.is_whitespace() && (c != '\n' || newlines == Newlines::AreSpaces);
        loop {
            self.rest = self.rest.trim_start_matches(is_space);
            if self.rest.starts_with('#') || self.rest.starts_with("//") {
                self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").map_or("", |(_, rest)| rest);
            } else {
                return;
            }
        }
    }
}

fn is_in_identifiers(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-' || !(c.is_ascii() || c.is_whitespace())
}
