//! The expressions of the native syntax.

use std::rc::Rc;

use super::{
    Call, Conditional, Expr, For, ForOutput, Operations, Operator, Step, Traversal,
    parser::{Newlines, Parsed, Parser, SyntaxError},
};

/// The binary operators, from the loosest to the tightest. A token comes before any shorter token that it starts with.
const PRECEDENCE: [&[(&str, Operator)]; 6] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[("==", Operator::Equal), ("!=", Operator::NotEqual)],
    &[("<=", Operator::LessOrEqual), (">=", Operator::GreaterOrEqual), ("<", Operator::Less), (">", Operator::Greater)],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)],
];

/// What follows the word `for`, up to the body.
pub(super) struct ForHeader {
    key_name: Option<Rc<str>>,
    value_name: Rc<str>,
    collection: Expr,
}

impl ForHeader {
    pub fn with(self, output: ForOutput, condition: Option<Expr>) -> Expr {
        let Self { key_name, value_name, collection } = self;
        Expr::For(Box::new(For { key_name, value_name, collection, output, condition }))
    }
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Parsed<Expr> {
        let condition = self.operations(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.deeper(Self::expression)?;
        self.expect(":")?;
        let otherwise = self.deeper(Self::expression)?;
        Ok(Expr::Conditional(Box::new(Conditional { condition, then, otherwise })))
    }

    /// Reads operands as long as an operator of `loosest` precedence, or a tighter one, follows.
    fn operations(&mut self, loosest: usize) -> Parsed<Expr> {
        let mut first = self.operand()?;
        while let Some((level, ..)) = self.next_operator().filter(|(level, ..)| *level >= loosest) {
            let mut rest = Vec::new();
            while let Some((_, token, operator)) = self.next_operator().filter(|(next, ..)| *next == level) {
                self.take(token.len());
                rest.push((operator, self.deeper(|parser| parser.operations(level + 1))?));
            }
            first = Expr::Operations(Box::new(Operations { first, rest: rest.into() }));
        }
        Ok(first)
    }

    fn next_operator(&mut self) -> Option<(usize, &'static str, Operator)> {
        if !self.sees("") || !self.rest.starts_with(|c| "|&=!<>+-*/%".contains(c)) {
            return None;
        }
        PRECEDENCE.iter().enumerate().find_map(|(level, operators)| {
            let (token, operator) = operators.iter().find(|(token, _)| self.rest.starts_with(token))?;
            Some((level, *token, *operator))
        })
    }

    fn operand(&mut self) -> Parsed<Expr> {
        if self.eat("!") {
            return Ok(Expr::Not(Box::new(self.deeper(Self::operand)?)));
        }
        if self.eat_here("-") {
            let rest = [(Operator::Subtract, self.deeper(Self::operand)?)].into();
            return Ok(Expr::Operations(Box::new(Operations { first: Expr::Number(0.0), rest })));
        }
        let start = self.term()?;
        let mut steps = Vec::new();
        while let Some(step) = self.step()? {
            steps.push(step);
        }
        Ok(if steps.is_empty() { start } else { Expr::Traversal(Box::new(Traversal { start, steps: steps.into() })) })
    }

    fn step(&mut self) -> Parsed<Option<Step>> {
        if self.eat("[") {
            let index = |parser: &mut Self| {
                let step = if parser.eat("*") { Step::Splat } else { Step::Key(parser.expression()?) };
                parser.expect("]").map(|()| Some(step))
            };
            return self.nested(Newlines::AreSpaces, index);
        }
        if self.rest.starts_with("...") || !self.eat_here(".") {
            return Ok(None);
        }
        if self.eat("*") {
            return Ok(Some(Step::Splat));
        }
        let key = match self.digits() {
            "" => Expr::Text(self.name()?),
            digits => Expr::Number(digits.parse().map_err(|_| SyntaxError)?),
        };
        Ok(Some(Step::Key(key)))
    }

    fn term(&mut self) -> Parsed<Expr> {
        if self.eat_here("\"") {
            self.rest_of_string()
        } else if self.eat_here("<<") {
            self.rest_of_heredoc()
        } else if self.eat_here("(") {
            self.nested(Newlines::AreSpaces, |parser| {
                let inner = parser.expression()?;
                parser.expect(")").map(|()| inner)
            })
        } else if self.eat_here("[") {
            self.nested(Newlines::AreSpaces, Self::rest_of_list)
        } else if self.eat_here("{") {
            self.nested(Newlines::EndExpressions, Self::rest_of_object)
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            self.number()
        } else {
            self.name_or_call()
        }
    }

    fn digits(&mut self) -> &str {
        self.take(self.rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(self.rest.len()))
    }

    fn number(&mut self) -> Parsed<Expr> {
        let start = self.rest;
        self.digits();
        for marks in [&["."][..], &["e+", "e-", "E+", "E-", "e", "E"]] {
            let mut after_marks = marks.iter().filter_map(|mark| self.rest.strip_prefix(mark));
            if let Some(rest) = after_marks.find(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
                self.rest = rest;
                self.digits();
            }
        }
        start[..start.len() - self.rest.len()].parse().map(Expr::Number).map_err(|_| SyntaxError)
    }

    fn name_or_call(&mut self) -> Parsed<Expr> {
        let start = self.rest;
        let mut name = self.identifier()?;
        while self.eat_here("::") {
            self.identifier()?;
            name = &start[..start.len() - self.rest.len()];
        }
        if self.eat("(") {
            return self.nested(Newlines::AreSpaces, |parser| parser.rest_of_call(name));
        }
        Ok(match name {
            "null" => Expr::Null,
            "true" => Expr::Bool(true),
            "false" => Expr::Bool(false),
            _ => Expr::Variable(self.intern(name)),
        })
    }

    fn rest_of_call(&mut self, name: &str) -> Parsed<Expr> {
        let mut args = Vec::new();
        let mut expands_last = false;
        while !self.eat(")") {
            args.push(self.expression()?);
            expands_last = self.eat("...");
            self.end_of_item(")")?;
        }
        Ok(Expr::Call(Box::new(Call { name: self.intern(name), args: args.into(), expands_last })))
    }

    fn rest_of_list(&mut self) -> Parsed<Expr> {
        if self.eat_keyword("for") {
            return self.rest_of_for("]");
        }
        let mut items = Vec::new();
        while !self.eat("]") {
            items.push(self.expression()?);
            self.end_of_item("]")?;
        }
        Ok(Expr::List(items.into()))
    }

    fn end_of_item(&mut self, closing: &str) -> Parsed<()> {
        if self.eat(",") || self.sees(closing) { Ok(()) } else { Err(SyntaxError) }
    }

    fn rest_of_object(&mut self) -> Parsed<Expr> {
        self.skip(Newlines::AreSpaces);
        if self.eat_keyword("for") {
            return self.nested(Newlines::AreSpaces, |parser| parser.rest_of_for("}"));
        }
        let mut fields = Vec::new();
        while !self.eat_on_any_line("}") {
            let is_computed = self.sees("(") || self.sees("\"");
            let key = match self.expression()? {
                Expr::Variable(name) if !is_computed => Expr::Text(name),
                Expr::Null if !is_computed => Expr::Text("null".into()),
                key => key,
            };
            if !self.eat("=") {
                self.expect(":")?;
            }
            fields.push((key, self.expression()?));
            self.eat_on_any_line(",");
        }
        Ok(Expr::Object(fields.into()))
    }

    pub fn for_header(&mut self) -> Parsed<ForHeader> {
        let first = self.name()?;
        let (key_name, value_name) = if self.eat(",") { (Some(first), self.name()?) } else { (None, first) };
        if !self.eat_keyword("in") {
            return Err(SyntaxError);
        }
        Ok(ForHeader { key_name, value_name, collection: self.expression()? })
    }

    fn rest_of_for(&mut self, closing: &str) -> Parsed<Expr> {
        let header = self.for_header()?;
        self.expect(":")?;
        let first = self.expression()?;
        let output = if self.eat("=>") {
            ForOutput::Object { key: first, value: self.expression()?, groups: self.eat("...") }
        } else {
            ForOutput::List(first)
        };
        let condition = self.eat_keyword("if").then(|| self.expression()).transpose()?;
        self.expect(closing)?;
        Ok(header.with(output, condition))
    }
}
