//! The value of an expression, which may be unknown in whole or in part.

use std::{collections::BTreeMap, rc::Rc};

/// Stands in a text for a part that only the engine can tell. All three markers are private-use Unicode characters.
pub const UNKNOWN: &str = "\u{e000}";
/// Stands for the workspace's name, where a root is analysed for any workspace.
pub const ANY_WORKSPACE: &str = "\u{e001}";
/// Stands for the checkout's absolute path.
pub const CHECKOUT: &str = "/\u{e002}";

/// If an expression has more possible values than this, the rest count as unknown.
pub const MAX_CHOICES: usize = 32;

/// A map while it is being put together.
pub type Fields = BTreeMap<Rc<str>, Value>;
/// A finished map has each name once, in order. A small map takes a tenth of the memory that a `BTreeMap` would.
type SortedFields = Box<[(Rc<str>, Value)]>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(f64),
    /// A string, which may contain [`UNKNOWN`], [`ANY_WORKSPACE`] and [`CHECKOUT`].
    Text(Rc<str>),
    List(Rc<Measured<Vec<Value>>>),
    Set(Rc<Measured<Vec<Value>>>),
    Map(Rc<Measured<SortedFields>>),
    /// An object of which only these fields are known, such as a resource.
    PartialMap(Rc<Measured<SortedFields>>),
    OneOf(Rc<Measured<Choices>>),
    /// The engine would fail here, as on a key that a map lacks. `try` goes on to its next argument.
    Error,
    Unknown,
}

/// A collection that knows its size, since references can repeat one many times over at no cost.
#[derive(Debug, PartialEq)]
pub struct Measured<T> {
    pub items: T,
    size: usize,
    depth: usize,
}

#[derive(Debug, PartialEq)]
pub struct Choices {
    pub values: Vec<Value>,
    /// True if the first value is the real one. The others come from the arms of conditions that are not taken.
    pub is_decided: bool,
}

fn measure<'a>(values: impl Iterator<Item = &'a Value>) -> (usize, usize) {
    values.fold((1, 1), |(size, depth), value| (value.size().saturating_add(size), depth.max(value.depth() + 1)))
}

fn measured_list(items: Vec<Value>) -> Rc<Measured<Vec<Value>>> {
    let (size, depth) = measure(items.iter());
    Rc::new(Measured { items, size, depth })
}

/// Of two fields with one name, the later wins.
fn measured_map(fields: impl IntoIterator<Item = (Rc<str>, Value)>) -> Rc<Measured<SortedFields>> {
    let items: SortedFields = Fields::from_iter(fields).into_iter().collect();
    let (size, depth) = measure(items.iter().map(|(_, value)| value));
    Rc::new(Measured { items, size, depth })
}

pub fn has_unknown_parts(text: &str) -> bool {
    text.contains(UNKNOWN) || text.contains(ANY_WORKSPACE)
}

impl Value {
    pub fn text(text: impl Into<Rc<str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(measured_list(items.into_iter().collect()))
    }

    /// The engine sorts a set of texts or numbers, and keeps each once.
    pub fn set(items: impl IntoIterator<Item = Self>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        items.sort_by_cached_key(Self::known_text);
        if items.iter().all(|item| matches!(item, Self::Number(_))) {
            items.sort_by(|one, other| {
                one.as_number().unwrap_or_default().total_cmp(&other.as_number().unwrap_or_default())
            });
        }
        items.dedup_by(|one, other| one.known_text().is_some() && one == other);
        Self::Set(measured_list(items))
    }

    pub fn map(fields: impl IntoIterator<Item = (Rc<str>, Self)>) -> Self {
        Self::Map(measured_map(fields))
    }

    pub fn partial_map(fields: impl IntoIterator<Item = (Rc<str>, Self)>) -> Self {
        Self::PartialMap(measured_map(fields))
    }

    /// A value that may be any of `values`.
    pub fn any_of(values: impl IntoIterator<Item = Self>) -> Self {
        Self::choices(values.into_iter().flat_map(|value| value.possibilities().to_vec()), false)
    }

    /// This value, together with the values of arms that are not taken. Only their texts are kept, which may name
    /// files.
    pub fn with_untaken(self, not_taken: impl IntoIterator<Item = Self>) -> Self {
        if !matches!(self.decided(), Self::Text(_) | Self::Null) {
            return self;
        }
        let others = not_taken.into_iter().flat_map(|value| value.possibilities().to_vec());
        let texts = others.filter(|value| matches!(value, Self::Text(_)));
        Self::choices(self.possibilities().iter().cloned().chain(texts), true)
    }

    fn choices(all: impl Iterator<Item = Self>, is_decided: bool) -> Self {
        let mut values = Vec::new();
        for value in all {
            let is_repeated = value.depth() == 0 && values.contains(&value);
            if values.len() == MAX_CHOICES && !is_repeated {
                if !is_decided {
                    values.push(Self::Unknown);
                }
                break;
            }
            if !is_repeated {
                values.push(value);
            }
        }
        if values.len() < 2 {
            return values.pop().unwrap_or(Self::Unknown);
        }
        let (size, depth) = measure(values.iter());
        Self::OneOf(Rc::new(Measured { items: Choices { values, is_decided }, size, depth }))
    }

    /// The values that this value may be. Anything but `OneOf` has only itself.
    pub fn possibilities(&self) -> &[Self] {
        if let Self::OneOf(choices) = self { &choices.items.values } else { std::slice::from_ref(self) }
    }

    pub fn is_decided(&self) -> bool {
        if let Self::OneOf(choices) = self { choices.items.is_decided } else { true }
    }

    /// The real value, or `Unknown` if it could be one of several.
    pub fn decided(&self) -> &Self {
        if self.is_decided() { &self.possibilities()[0] } else { &Self::Unknown }
    }

    /// About how many values this value holds, at any depth. A long text counts as several.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => 1 + text.len() / 16,
            _ => self.measures().map_or(1, |(size, _)| size),
        }
    }

    pub fn depth(&self) -> usize {
        self.measures().map_or(0, |(_, depth)| depth)
    }

    fn measures(&self) -> Option<(usize, usize)> {
        match self {
            Self::List(list) | Self::Set(list) => Some((list.size, list.depth)),
            Self::Map(map) | Self::PartialMap(map) => Some((map.size, map.depth)),
            Self::OneOf(choices) => Some((choices.size, choices.depth)),
            _ => None,
        }
    }

    /// The value as the engine converts it to a string. The result may have unknown parts.
    pub fn partial_text(&self) -> Option<Rc<str>> {
        match self.decided() {
            Self::Text(text) => Some(text.clone()),
            Self::Bool(flag) => Some(flag.to_string().into()),
            Self::Number(number) => Some(number.to_string().into()),
            _ => None,
        }
    }

    pub fn known_text(&self) -> Option<Rc<str>> {
        self.partial_text().filter(|text| !has_unknown_parts(text))
    }

    /// The text that the value adds to a template.
    pub fn interpolated(&self) -> Rc<str> {
        self.partial_text().unwrap_or_else(|| UNKNOWN.into())
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self.decided() {
            Self::Bool(flag) => Some(*flag),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.decided() {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    pub fn as_index(&self) -> Option<usize> {
        self.as_number().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as usize)
    }

    /// The items of a list or a set.
    pub fn items(&self) -> Option<&[Self]> {
        if let Self::List(list) | Self::Set(list) = self.decided() { Some(&list.items) } else { None }
    }

    /// The fields of a map that is known to have no others.
    pub fn fields(&self) -> Option<&[(Rc<str>, Self)]> {
        if let Self::Map(map) = self.decided() { Some(&map.items) } else { None }
    }

    /// The fields that a map is known to have.
    pub fn known_fields(&self) -> impl Iterator<Item = (&Rc<str>, &Self)> {
        let map = if let Self::Map(map) | Self::PartialMap(map) = self.decided() { Some(map) } else { None };
        map.into_iter().flat_map(|map| &map.items).map(|(name, value)| (name, value))
    }

    /// The value of a field, or `Error` if there is no such field.
    pub fn field(&self, name: &str) -> Self {
        let find =
            |fields: &SortedFields| Some(fields[fields.binary_search_by(|(own, _)| (**own).cmp(name)).ok()?].1.clone());
        match self {
            Self::Map(map) => find(&map.items).unwrap_or(Self::Error),
            Self::PartialMap(map) => find(&map.items).unwrap_or(Self::Unknown),
            Self::OneOf(_) if self.is_decided() => self.decided().field(name),
            Self::OneOf(choices) => Self::any_of(choices.items.values.iter().map(|value| value.field(name))),
            Self::Unknown => Self::Unknown,
            _ => Self::Error,
        }
    }

    /// Evaluates `collection[key]`. An unknown key may pick any item.
    pub fn index(&self, key: &Self) -> Self {
        match (self, key.known_text()) {
            (Self::List(list), Some(_)) => {
                key.as_index().and_then(|at| list.items.get(at)).cloned().unwrap_or(Self::Error)
            }
            (_, Some(name)) => self.field(&name),
            (Self::List(_) | Self::Map(_), None) => Self::any_of(self.children().cloned().chain([Self::Error])),
            _ => Self::Unknown,
        }
    }

    /// The keys and values that a `for` expression goes through.
    pub fn entries(&self) -> Option<Vec<(Self, Self)>> {
        Some(match self.decided() {
            Self::List(list) => (0..).map(|at| Self::Number(at.into())).zip(list.items.iter().cloned()).collect(),
            Self::Set(set) => set.items.iter().map(|item| (item.clone(), item.clone())).collect(),
            Self::Map(map) => map.items.iter().map(|(key, value)| (Self::Text(key.clone()), value.clone())).collect(),
            _ => return None,
        })
    }

    /// The values one level down.
    pub fn children(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        match self {
            Self::List(list) | Self::Set(list) => Box::new(list.items.iter()),
            Self::Map(map) | Self::PartialMap(map) => Box::new(map.items.iter().map(|(_, value)| value)),
            Self::OneOf(choices) => Box::new(choices.items.values.iter()),
            _ => Box::new(std::iter::empty()),
        }
    }

    /// Whether every part of the value is known, at any depth.
    pub fn is_known(&self) -> bool {
        match self.decided() {
            Self::Text(text) => !has_unknown_parts(text),
            Self::PartialMap(_) | Self::Error | Self::Unknown => false,
            other => other.children().all(Self::is_known),
        }
    }

    /// Whether the engine would fail on any part of the value.
    pub fn has_an_error(&self) -> bool {
        *self.decided() == Self::Error || self.decided().children().any(Self::has_an_error)
    }

    /// Compares two values as the engine does. Returns `None` if the result depends on something unknown.
    pub fn equals(&self, other: &Self) -> Option<bool> {
        let one = self.decided();
        let other = other.decided();
        match (one, other) {
            (Self::Unknown | Self::Error, _) | (_, Self::Unknown | Self::Error) => None,
            (Self::Null, _) | (_, Self::Null) => Some(one == other),
            _ if one.depth() == 0 && other.depth() == 0 && one.is_known() && other.is_known() => {
                // A variable's type may have converted one of them, as from 1 to "1".
                let differs_only_in_type = one != other && one.known_text() == other.known_text();
                (!differs_only_in_type).then_some(one == other)
            }
            // The engine also compares the types of two collections, and this evaluator does not know types.
            _ => None,
        }
    }
}
