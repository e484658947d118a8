//! What a module declares, by the address that its code refers to.

use std::{collections::HashMap, rc::Rc};

use crate::hcl::{Block, Document, Expr};

/// As in `["local", "name", ""]`, `["data", "local_file", "name"]` or `["resource", "aws_vpc", "name"]`.
pub type Address<'a> = [&'a str; 3];

#[derive(Default)]
pub struct Declarations<'a> {
    /// In the order of the code. An override file, or a `.tofu` file beside a `.tf` file, defines an address again.
    pub all: Vec<(Address<'a>, Vec<Definition<'a>>)>,
    positions: HashMap<Address<'a>, usize>,
    /// The blocks that nothing can refer to, such as `provider` and `terraform`.
    pub others: Vec<&'a Block>,
}

#[derive(Clone, Copy)]
pub enum Definition<'a> {
    Local(&'a Expr),
    /// With the block that it overrides, whose attributes count where it has none of its own.
    Block(&'a Block, Option<&'a Block>),
}

impl<'a> Declarations<'a> {
    pub fn of(documents: &'a [Rc<Document>]) -> Self {
        let mut declarations = Self::default();
        for block in documents.iter().flat_map(|document| &document.body.blocks) {
            match &*block.kind {
                "locals" => {
                    for (name, value) in &block.body.attributes {
                        declarations.definitions_of(["local", name, ""]).push(Definition::Local(value));
                    }
                }
                kind @ ("variable" | "module" | "output" | "resource" | "data" | "ephemeral") => {
                    let definitions = declarations.definitions_of([kind, block.label(0), block.label(1)]);
                    let first = definitions.first().and_then(Definition::block);
                    definitions.push(Definition::Block(block, first));
                }
                _ => declarations.others.push(block),
            }
        }
        declarations
    }

    fn definitions_of(&mut self, address: Address<'a>) -> &mut Vec<Definition<'a>> {
        let position = *self.positions.entry(address).or_insert(self.all.len());
        if position == self.all.len() {
            self.all.push((address, Vec::with_capacity(1)));
        }
        &mut self.all[position].1
    }

    /// Where in [`Self::all`] the address stands.
    pub fn position(&self, address: Address<'_>) -> Option<usize> {
        self.positions.get(&address).copied()
    }
}

impl<'a> Definition<'a> {
    pub fn block(&self) -> Option<&'a Block> {
        if let Self::Block(block, _) = self { Some(block) } else { None }
    }

    /// Those that it overrides come first.
    pub fn attributes(&self) -> impl Iterator<Item = &'a (Rc<str>, Expr)> + use<'a> {
        let blocks = if let Self::Block(block, overridden) = *self { [overridden, Some(block)] } else { [None, None] };
        blocks.into_iter().flatten().flat_map(|block| &block.body.attributes)
    }

    pub fn attribute(&self, name: &str) -> Option<&'a Expr> {
        self.attributes().filter(|(own, _)| &**own == name).last().map(|(_, value)| value)
    }
}
