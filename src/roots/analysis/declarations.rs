//! What a module declares, by the address that its code refers to.

use std::{collections::HashMap, rc::Rc};

use crate::hcl::{Block, Document, Expr};

/// No real block has more overrides than this, and each override takes memory for all before it.
const MAX_OVERRIDES: usize = 16;

/// The name of a declaration, such as `["local", "name", ""]` or `["resource", "aws_vpc", "name"]`.
pub type Address<'a> = [&'a str; 3];

pub struct Declarations<'a> {
    /// The declarations in the order of the code. An override file, or a `.tofu` file beside a `.tf` file, defines an
    /// address again.
    pub all: Vec<(Address<'a>, Vec<Definition<'a>>)>,
    positions: HashMap<Address<'a>, usize>,
    /// The blocks that nothing can refer to, such as `provider` and `terraform`.
    pub others: Vec<&'a Block>,
}

pub enum Definition<'a> {
    Local(&'a Expr),
    /// A block and the blocks that it overrides, whose attributes count where it has none of its own.
    Block(&'a Block, Box<[&'a Block]>),
}

impl<'a> Declarations<'a> {
    pub fn of(documents: &'a [Rc<Document>]) -> Self {
        let blocks = || documents.iter().flat_map(|document| &document.body.blocks);
        // For a large file, tables that grow step by step would take twice the memory.
        let count = blocks().map(|block| if &*block.kind == "locals" { block.body.attributes.len() } else { 1 }).sum();
        let mut declarations =
            Self { all: Vec::with_capacity(count), positions: HashMap::with_capacity(count), others: Vec::new() };
        for block in blocks() {
            match &*block.kind {
                "locals" => {
                    for (name, value) in &block.body.attributes {
                        declarations.definitions_of(["local", name, ""]).push(Definition::Local(value));
                    }
                }
                kind @ ("variable" | "module" | "output" | "resource" | "data" | "ephemeral") => {
                    let definitions = declarations.definitions_of([kind, block.label(0), block.label(1)]);
                    let overridden = definitions.iter().take(MAX_OVERRIDES).filter_map(Definition::block).collect();
                    definitions.push(Definition::Block(block, overridden));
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

    /// The index of `address` in [`Self::all`].
    pub fn position(&self, address: Address<'_>) -> Option<usize> {
        self.positions.get(&address).copied()
    }
}

impl<'a> Definition<'a> {
    pub fn of(block: &'a Block) -> Self {
        Self::Block(block, Box::default())
    }

    pub fn block(&self) -> Option<&'a Block> {
        if let Self::Block(block, _) = self { Some(block) } else { None }
    }

    /// The block's attributes, after those of the blocks that it overrides.
    pub fn attributes(&self) -> impl Iterator<Item = &'a (Rc<str>, Expr)> {
        let overridden = if let Self::Block(_, overridden) = self { &overridden[..] } else { &[] };
        overridden.iter().copied().chain(self.block()).flat_map(|block| &block.body.attributes)
    }

    pub fn attribute(&self, name: &str) -> Option<&'a Expr> {
        self.attributes().filter(|(own, _)| &**own == name).last().map(|(_, value)| value)
    }
}
