//! Templates: quoted strings, heredocs and the files of `templatefile`.

use super::{
    Call, Conditional, Expr, ForOutput,
    expression::ForHeader,
    parser::{Newlines, Parsed, Parser, SyntaxError},
};

/// What ends a template.
#[derive(Clone, Copy, PartialEq)]
enum End<'a> {
    Quote,
    /// A line that has only this word and spaces.
    Word(&'a str),
    LastCharacter,
}

enum Piece {
    Literal(String),
    Interpolation(Expr),
    If(Expr),
    Else,
    EndIf,
    For(ForHeader),
    EndFor,
}

/// Parses a text that is a template as a whole: a template file, or a string of a `.tf.json` file.
pub fn parse_template(text: &str) -> Option<Expr> {
    let mut parser = Parser::new(text);
    parser.pieces(End::LastCharacter).and_then(|pieces| parser.assemble(pieces)).ok()
}

impl Parser<'_> {
    pub fn rest_of_string(&mut self) -> Parsed<Expr> {
        let pieces = self.pieces(End::Quote)?;
        self.assemble(pieces)
    }

    pub fn rest_of_heredoc(&mut self) -> Parsed<Expr> {
        let is_indented = self.eat_here("-");
        let (word, rest) = self.rest.split_once('\n').ok_or(SyntaxError)?;
        self.rest = rest;
        let mut pieces = self.pieces(End::Word(word.trim()))?;
        if is_indented {
            remove_indent(&mut pieces);
        }
        self.assemble(pieces)
    }

    /// Splits a template into pieces. Each interpolation and directive has a literal before and after it, which may be
    /// empty.
    fn pieces(&mut self, end: End<'_>) -> Parsed<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut strips_next = false;
        loop {
            let (mut text, has_ended) = self.literal(end, pieces.is_empty())?;
            if strips_next {
                text = text.trim_start().to_owned();
            }
            if has_ended {
                pieces.push(Piece::Literal(text));
                return Ok(pieces);
            }
            let is_directive = self.take(2) == "%{";
            if self.eat_here("~") {
                text.truncate(text.trim_end().len());
            }
            let piece;
            (piece, strips_next) = self.nested(Newlines::AreSpaces, |parser| {
                let piece = if is_directive { parser.directive()? } else { Piece::Interpolation(parser.expression()?) };
                let strips_next = parser.eat("~");
                parser.expect("}").map(|()| (piece, strips_next))
            })?;
            pieces.extend([Piece::Literal(text), piece]);
        }
    }

    /// Reads up to the next `${` or `%{`, or past the template's end. The flag tells whether it was the end.
    fn literal(&mut self, end: End<'_>, mut starts_a_line: bool) -> Parsed<(String, bool)> {
        let mut text = String::new();
        loop {
            if let (End::Word(word), true) = (end, starts_a_line) {
                let line = self.rest.split('\n').next().unwrap_or_default();
                if line.trim() == word {
                    self.take(line.len());
                    return Ok((text, true));
                }
            }
            text += self.take(self.rest.find(['$', '%', '"', '\\', '\n']).unwrap_or(self.rest.len()));
            starts_a_line = self.rest.starts_with('\n');
            if self.rest.starts_with("$${") || self.rest.starts_with("%%{") {
                text += &self.take(3)[1..];
            } else if self.rest.starts_with("${") || self.rest.starts_with("%{") {
                return Ok((text, false));
            } else if self.rest.is_empty() {
                return if end == End::LastCharacter { Ok((text, true)) } else { Err(SyntaxError) };
            } else {
                match (self.take(1), end) {
                    ("\"", End::Quote) => return Ok((text, true)),
                    ("\n", End::Quote) => return Err(SyntaxError),
                    ("\\", End::Quote) => text.push(self.rest_of_escape().ok_or(SyntaxError)?),
                    (plain, _) => text += plain,
                }
            }
        }
    }

    fn rest_of_escape(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.take(letter.len_utf8());
        let digits = match letter {
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            'u' => 4,
            'U' => 8,
            other => return Some(other),
        };
        let code = u32::from_str_radix(self.rest.get(..digits)?, 16).ok()?;
        self.take(digits);
        char::from_u32(code)
    }

    fn directive(&mut self) -> Parsed<Piece> {
        match self.identifier()? {
            "if" => self.expression().map(Piece::If),
            "else" => Ok(Piece::Else),
            "endif" => Ok(Piece::EndIf),
            "for" => self.for_header().map(Piece::For),
            "endfor" => Ok(Piece::EndFor),
            _ => Err(SyntaxError),
        }
    }

    fn assemble(&mut self, pieces: Vec<Piece>) -> Parsed<Expr> {
        let (mut parts, None) = self.section(&mut pieces.into_iter())? else { return Err(SyntaxError) };
        // A template that is a single interpolation has that expression's value, of whatever type.
        Ok(match parts.len() {
            0 => Expr::Text("".into()),
            1 => parts.remove(0),
            _ => Expr::Template(parts.into()),
        })
    }

    /// The parts up to the directive that closes them, and that directive.
    fn section(&mut self, pieces: &mut impl Iterator<Item = Piece>) -> Parsed<(Vec<Expr>, Option<Piece>)> {
        let mut parts = Vec::new();
        while let Some(piece) = pieces.next() {
            let mut inner = || {
                let (parts, closing) = self.deeper(|parser| parser.section(pieces))?;
                Ok((Expr::Template(parts.into()), closing))
            };
            parts.push(match piece {
                Piece::Literal(text) if text.is_empty() => continue,
                Piece::Literal(text) => Expr::Text(text.into()),
                Piece::Interpolation(value) => value,
                Piece::If(condition) => {
                    let (then, otherwise) = match inner()? {
                        (then, Some(Piece::Else)) => (then, inner()?),
                        (then, closing) => (then, (Expr::Text("".into()), closing)),
                    };
                    let (otherwise, Some(Piece::EndIf)) = otherwise else { return Err(SyntaxError) };
                    Expr::Conditional(Box::new(Conditional { condition, then, otherwise }))
                }
                Piece::For(header) => {
                    let (item, Some(Piece::EndFor)) = inner()? else { return Err(SyntaxError) };
                    let args = [Expr::Text("".into()), header.with(ForOutput::List(item), None)].into();
                    Expr::Call(Box::new(Call { name: "join".into(), args, expands_last: false }))
                }
                closing @ (Piece::Else | Piece::EndIf | Piece::EndFor) => return Ok((parts, Some(closing))),
            });
        }
        Ok((parts, None))
    }
}

/// Takes from each line of a `<<-` heredoc the indent that all its lines have. Blank lines do not count.
fn remove_indent(pieces: &mut [Piece]) {
    let last = pieces.len() - 1;
    let indent_of = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let mut literals: Vec<_> = (pieces.iter_mut().enumerate())
        .filter_map(|(index, piece)| if let Piece::Literal(text) = piece { Some((index, text)) } else { None })
        .collect();
    // The first line of any literal but the first continues the line of an interpolation.
    let continued = |index: usize| usize::from(index > 0);
    let indents = literals.iter().flat_map(|(index, text)| {
        let lines = text.split_inclusive('\n').skip(continued(*index));
        let before_an_interpolation = (*index < last && text.ends_with('\n')).then_some(0);
        lines
            .filter(|line| !line.ends_with('\n') || !line.trim().is_empty())
            .map(indent_of)
            .chain(before_an_interpolation)
    });
    let common = indents.min().unwrap_or_default();
    for (index, text) in &mut literals {
        let lines = text.split_inclusive('\n').enumerate();
        let cut = |number: usize, line: &str| if number < continued(*index) { 0 } else { common.min(indent_of(line)) };
        **text = lines.map(|(number, line)| &line[cut(number, line)..]).collect();
    }
}
