//! One evaluator for the code of Terraform, OpenTofu and Terragrunt. It runs no program and calls no provider.
//!
//! It evaluates as much of each expression as the repository's files allow, and records the files and folders that the
//! results name as inputs. If a path cannot be evaluated, it marks the root as open: such a root may read any file.

mod files;
mod functions;
mod paths;
mod value;

use std::{collections::HashMap, rc::Rc};

use self::{paths::SearchedValue, value::MAX_CHOICES};
use crate::{
    domain::{base::RepoPath, terraform::OpenReason},
    hcl::{Call, Conditional, Expr, For, ForOutput, Operator, Step, Traversal},
};

pub use self::{
    files::{Entry, Files, Fingerprints},
    functions::{abspath, merge},
    paths::{Inputs, Opened, Place, Use, absolute, is_explicit_path, locate},
    value::{ANY_WORKSPACE, CHECKOUT, Fields, UNKNOWN, Value},
};

/// These limits bound the time, the stack and the memory that one root can take. A root that exceeds one is open.
const MAX_STEPS: usize = 10_000_000;
const MAX_EVALUATION_DEPTH: usize = 1000;
const MAX_VALUE_DEPTH: usize = 100;
const MAX_VALUE_SIZE: usize = 2_000_000;

pub struct Evaluator<'a> {
    pub files: Files<'a>,
    pub inputs: Inputs,
    /// The root's directory.
    root: RepoPath,
    steps_left: usize,
    depth: usize,
    /// True in code that the engine does not reach, such as the arm of a condition that is not taken. The files that
    /// such code names are inputs, but it never makes the root open.
    is_unreached: bool,
    searched: HashMap<SearchedValue, Value>,
}

/// The scope that gives names their values: a Terraform module, or one of Terragrunt's files.
pub trait Scope {
    /// The module's directory or the file, for messages.
    fn place(&self) -> &RepoPath;

    /// The directories that a relative path may start from.
    fn dirs(&self) -> &[RepoPath];

    /// The value of a reference such as `local.a.b`, and how many of its names were used to find that value.
    fn reference(&self, evaluator: &mut Evaluator<'_>, names: &[&str]) -> (Value, usize);

    /// Calls a function that only this scope has. Returns `None` for any other function.
    fn call(&self, _evaluator: &mut Evaluator<'_>, _name: &str, _args: &[Value]) -> Option<Value> {
        None
    }
}

/// A scope, with the names that loops and templates add to it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub scope: &'a dyn Scope,
    bindings: &'a [(&'a str, Value)],
    outer: Option<&'a Context<'a>>,
}

/// What a `for` expression makes of one item.
enum Iteration {
    /// A key and a value. The key is null if the expression builds a list.
    Yields(Value, Value),
    /// The expression's condition leaves the item out.
    Skipped,
    /// Only the engine can tell what the item gives, or whether it is kept.
    Unknown,
}

impl<'a> Context<'a> {
    pub fn new(scope: &'a dyn Scope) -> Self {
        Self { scope, bindings: &[], outer: None }
    }

    pub fn with(&'a self, bindings: &'a [(&'a str, Value)]) -> Self {
        Self { scope: self.scope, bindings, outer: Some(self) }
    }

    fn bound(&self, name: &str) -> Option<&Value> {
        let own = self.bindings.iter().find(|(bound, _)| *bound == name).map(|(_, value)| value);
        own.or_else(|| self.outer?.bound(name))
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(files: Files<'a>, root: RepoPath) -> Self {
        let inputs = Inputs::default();
        let searched = HashMap::new();
        Self { files, inputs, root, steps_left: MAX_STEPS, depth: 0, is_unreached: false, searched }
    }

    pub fn mark_open(&mut self, reason: OpenReason) {
        // A program can only read more files. Any other reason can also hide modules, so it replaces that reason.
        let is_less_specific = |known: &OpenReason| known.is_a_program() && !reason.is_a_program();
        if !self.is_unreached && self.inputs.open.as_ref().is_none_or(is_less_specific) {
            self.inputs.open = Some(reason);
        }
    }

    /// Runs `work` on code that the engine reaches only if `is_reached`.
    pub fn reached_if<T>(&mut self, is_reached: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.with_unreached(self.is_unreached || !is_reached, work)
    }

    /// Runs `work` on a declaration. A declaration is evaluated only once, so the place of its first use must not
    /// matter.
    pub fn declaration<T>(&mut self, is_reached: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.with_unreached(!is_reached, work)
    }

    pub fn is_reached(&self) -> bool {
        !self.is_unreached
    }

    fn with_unreached<T>(&mut self, is_unreached: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.is_unreached, is_unreached);
        let result = work(self);
        self.is_unreached = outer;
        result
    }

    /// Counts `steps` against the limits, and returns whether evaluation may go on.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        let has_room = self.steps_left > 0 && self.depth < MAX_EVALUATION_DEPTH;
        if !has_room {
            // A limit opens the root even in code that is not reached, because the rest goes unread.
            self.with_unreached(false, |this| this.mark_open(OpenReason::TooComplex));
        }
        has_room
    }

    /// Runs `work` one level deeper, unless a limit is reached.
    pub fn bounded(&mut self, context: Context<'_>, work: impl FnOnce(&mut Self) -> Value) -> Value {
        if !self.spend(1) {
            return Value::Unknown;
        }
        self.depth += 1;
        let value = work(self);
        self.depth -= 1;
        if value.depth() > MAX_VALUE_DEPTH || value.size() > MAX_VALUE_SIZE {
            return self.unknown_from(&[value], context);
        }
        value
    }

    /// Returns an unknown value. What the code does with `values` is unknown too, so each may be read as a path.
    fn unknown_from(&mut self, values: &[Value], context: Context<'_>) -> Value {
        values.iter().for_each(|value| self.record_paths(value, Use::Value, context.scope));
        Value::Unknown
    }

    pub fn evaluate(&mut self, expression: &Expr, context: Context<'_>) -> Value {
        self.bounded(context, |this| match expression {
            Expr::Null => Value::Null,
            Expr::Bool(flag) => Value::Bool(*flag),
            Expr::Number(number) => Value::Number(*number),
            Expr::Text(text) => Value::Text(text.clone()),
            Expr::Template(parts) => this.template(parts, context),
            Expr::List(items) => Value::list(this.all(items, context)),
            Expr::Object(fields) => this.object(fields, context),
            Expr::Variable(name) => this.reference(&[name], context).0,
            Expr::Traversal(traversal) => this.traversal(traversal, context),
            Expr::Call(call) => this.call(call, context),
            Expr::Not(inner) => {
                this.evaluate(inner, context).as_bool().map_or(Value::Unknown, |flag| Value::Bool(!flag))
            }
            Expr::Operations(chain) => {
                let first = this.evaluate(&chain.first, context);
                chain.rest.iter().fold(first, |left, (operator, right)| {
                    operate(&left, *operator, &this.evaluate(right, context)).unwrap_or(Value::Unknown)
                })
            }
            Expr::Conditional(choice) => this.conditional(choice, context),
            Expr::For(each) => this.for_each(each, context),
        })
    }

    fn all(&mut self, expressions: &[Expr], context: Context<'_>) -> Vec<Value> {
        expressions.iter().map(|expression| self.evaluate(expression, context)).collect()
    }

    /// Applies `work` to each combination of the values that `args` may have.
    fn for_each_choice(
        &mut self,
        args: &[Value],
        context: Context<'_>,
        mut work: impl FnMut(&mut Self, &[Value]) -> Value,
    ) -> Value {
        let combinations = args.iter().fold(1, |count, arg| arg.possibilities().len().saturating_mul(count));
        if combinations == 1 {
            return work(self, args);
        }
        if combinations > MAX_CHOICES {
            self.unknown_from(args, context);
            return work(self, &args.iter().map(|arg| arg.decided().clone()).collect::<Vec<_>>());
        }
        let is_decided = args.iter().all(Value::is_decided);
        let mut results = (0..combinations).map(|combination| {
            let mut rest = combination;
            let pick = |arg: &Value| {
                let values = arg.possibilities();
                let picked = values[rest % values.len()].clone();
                rest /= values.len();
                picked
            };
            let picked: Vec<_> = args.iter().map(pick).collect();
            self.reached_if(combination == 0 || !is_decided, |this| work(this, &picked))
        });
        let first = results.next().unwrap_or(Value::Unknown);
        let others: Vec<_> = results.collect();
        if is_decided { first.with_untaken(others) } else { Value::any_of([first].into_iter().chain(others)) }
    }

    fn template(&mut self, parts: &[Expr], context: Context<'_>) -> Value {
        let parts = self.all(parts, context);
        self.for_each_choice(&parts, context, |this, parts| {
            if parts.contains(&Value::Error) {
                return Value::Error;
            }
            if this.spend(parts.iter().filter(|part| part.depth() == 0).map(Value::size).sum()) {
                Value::text(parts.iter().map(Value::interpolated).collect::<Vec<_>>().concat())
            } else {
                Value::Unknown
            }
        })
    }

    fn object(&mut self, fields: &[(Expr, Expr)], context: Context<'_>) -> Value {
        let pairs = fields.iter().map(|(key, value)| (self.evaluate(key, context), self.evaluate(value, context)));
        let pairs: Vec<_> = pairs.collect();
        self.map_of(pairs, context)
    }

    /// Builds a map from keys and values. An unknown key may replace any field, so it makes the whole map unknown.
    fn map_of(&mut self, pairs: Vec<(Value, Value)>, context: Context<'_>) -> Value {
        let fields: Option<Vec<_>> =
            pairs.iter().map(|(key, value)| Some((key.known_text()?, value.clone()))).collect();
        fields.map_or_else(
            || self.unknown_from(&pairs.into_iter().flat_map(<[Value; 2]>::from).collect::<Vec<_>>(), context),
            Value::map,
        )
    }

    fn reference(&mut self, names: &[&str], context: Context<'_>) -> (Value, usize) {
        match context.bound(names[0]) {
            Some(value) => (value.clone(), 1),
            None => context.scope.reference(self, names),
        }
    }

    fn traversal(&mut self, traversal: &Traversal, context: Context<'_>) -> Value {
        let names: Vec<_> = traversal.names().collect();
        let (start, used) = match names[..] {
            [] => (self.evaluate(&traversal.start, context), 1),
            _ => self.reference(&names, context),
        };
        self.follow(start, traversal.steps.get(used - 1..).unwrap_or_default(), context)
    }

    fn follow(&mut self, mut value: Value, steps: &[Step], context: Context<'_>) -> Value {
        for (number, step) in steps.iter().enumerate() {
            let Step::Key(key) = step else { return self.splat(&value, &steps[number + 1..], context) };
            let args = [value, self.evaluate(key, context)];
            value = self.for_each_choice(&args, context, |this, args| {
                if args[1].known_text().is_none() {
                    this.unknown_from(&args[..1], context);
                }
                args[0].index(&args[1])
            });
        }
        value
    }

    fn splat(&mut self, value: &Value, steps: &[Step], context: Context<'_>) -> Value {
        let items = match (value.decided(), value.items()) {
            (_, Some(items)) => items,
            (Value::Null, _) => &[],
            (Value::Unknown | Value::Error, _) => return self.unknown_from(std::slice::from_ref(value), context),
            _ => std::slice::from_ref(value),
        };
        let follow = |item: &Value| self.bounded(context, |this| this.follow(item.clone(), steps, context));
        let results: Vec<_> = items.iter().map(follow).collect();
        // The older `.*` applies a later index to the whole list, so the result may be wrong where a step has failed.
        if results.contains(&Value::Error) { Value::Unknown } else { Value::list(results) }
    }

    fn conditional(&mut self, choice: &Conditional, context: Context<'_>) -> Value {
        let condition = self.evaluate(&choice.condition, context).as_bool();
        let then = self.reached_if(condition != Some(false), |this| this.evaluate(&choice.then, context));
        let otherwise = self.reached_if(condition != Some(true), |this| this.evaluate(&choice.otherwise, context));
        let (taken, other) = match condition {
            Some(true) => (then, otherwise),
            Some(false) => (otherwise, then),
            None => return Value::any_of([then, otherwise]),
        };
        self.record_paths(&other, Use::Mention, context.scope);
        taken.with_untaken([other])
    }

    fn for_each(&mut self, each: &For, context: Context<'_>) -> Value {
        let collection = self.evaluate(&each.collection, context);
        self.for_each_choice(&[collection], context, |this, collection| {
            let Some(entries) = collection[0].entries() else {
                this.iteration(each, (Value::Unknown, Value::Unknown), context);
                return this.unknown_from(collection, context);
            };
            let mut pairs = Vec::new();
            let mut is_known = true;
            for entry in entries {
                match this.iteration(each, entry, context) {
                    Iteration::Yields(key, value) => pairs.push((key, value)),
                    Iteration::Skipped => {}
                    Iteration::Unknown => is_known = false,
                }
            }
            let pairs = pairs.into_iter();
            if !is_known {
                return this.unknown_from(&pairs.map(|(_, value)| value).collect::<Vec<_>>(), context);
            }
            match each.output {
                ForOutput::List(_) => Value::list(pairs.map(|(_, item)| item)),
                ForOutput::Object { groups: false, .. } => this.map_of(pairs.collect(), context),
                ForOutput::Object { groups: true, .. } => this.map_of(grouped(pairs), context),
            }
        })
    }

    /// Evaluates a `for` expression for one item of its collection.
    fn iteration(&mut self, each: &For, (key, value): (Value, Value), context: Context<'_>) -> Iteration {
        let is_unknown = key == Value::Unknown && value == Value::Unknown;
        let bindings = [(&*each.value_name, value), (each.key_name.as_deref().unwrap_or_default(), key)];
        let context = context.with(&bindings);
        let is_kept =
            each.condition.as_ref().map_or(Some(true), |condition| self.evaluate(condition, context).as_bool());
        let pair = match &each.output {
            _ if is_kept == Some(false) => return Iteration::Skipped,
            ForOutput::List(item) => (Value::Null, self.evaluate(item, context)),
            ForOutput::Object { key, value, .. } => (self.evaluate(key, context), self.evaluate(value, context)),
        };
        if is_kept.is_none() || is_unknown {
            self.unknown_from(&<[Value; 2]>::from(pair), context);
            return Iteration::Unknown;
        }
        Iteration::Yields(pair.0, pair.1)
    }

    /// An argument of `try` fails as a whole if any part of it does. What a reference leads to has not failed.
    fn attempt(&mut self, expression: &Expr, value: Value) -> Value {
        if matches!(expression, Expr::Traversal(_) | Expr::Variable(_)) || value.decided().depth() == 0 {
            value
        } else if !self.spend(value.size() / 8) {
            Value::Unknown
        } else if value.has_an_error() {
            Value::Error
        } else if value.is_known() {
            value
        } else {
            Value::any_of([value, Value::Error])
        }
    }

    fn call(&mut self, call: &Call, context: Context<'_>) -> Value {
        let mut args = self.all(&call.args, context);
        if matches!(&*call.name, "try" | "can") {
            let attempts = call.args.iter().zip(args);
            args = attempts.map(|(expression, value)| self.attempt(expression, value)).collect();
        }
        if let Some(last) = args.pop_if(|_| call.expands_last) {
            match last.items() {
                Some(items) => args.extend_from_slice(items),
                None => args.push(self.unknown_from(&[last], context)),
            }
        }
        self.for_each_choice(&args, context, |this, args| {
            let own = context.scope.call(this, &call.name, args);
            let result = own.or_else(|| this.built_in(&call.name, args, context));
            result.unwrap_or_else(|| this.unknown_from(args, context))
        })
    }
}

/// Groups the values by key, as `...` does in a `for` expression.
fn grouped(pairs: impl Iterator<Item = (Value, Value)>) -> Vec<(Value, Value)> {
    let mut groups: HashMap<Option<Rc<str>>, Vec<Value>> = HashMap::new();
    pairs.for_each(|(key, value)| groups.entry(key.known_text()).or_default().push(value));
    groups.into_iter().map(|(key, values)| (key.map_or(Value::Unknown, Value::Text), Value::list(values))).collect()
}

/// Applies a binary operator. Returns `None` if the result is unknown.
fn operate(left: &Value, operator: Operator, right: &Value) -> Option<Value> {
    let numbers = || left.as_number().zip(right.as_number());
    let compare = |holds: fn(&f64, &f64) -> bool| numbers().map(|(left, right)| Value::Bool(holds(&left, &right)));
    let compute = |result: fn(f64, f64) -> f64| numbers().map(|(left, right)| Value::Number(result(left, right)));
    // One `true` decides an `||`, and one `false` an `&&`, whatever the other side is.
    let decided_by = |deciding: bool| match [left.as_bool(), right.as_bool()] {
        sides if sides.contains(&Some(deciding)) => Some(Value::Bool(deciding)),
        [left, right] => left.and(right).map(Value::Bool),
    };
    match operator {
        Operator::Or => decided_by(true),
        Operator::And => decided_by(false),
        Operator::Equal => left.equals(right).map(Value::Bool),
        Operator::NotEqual => left.equals(right).map(|is_equal| Value::Bool(!is_equal)),
        Operator::Less => compare(f64::lt),
        Operator::LessOrEqual => compare(f64::le),
        Operator::Greater => compare(f64::gt),
        Operator::GreaterOrEqual => compare(f64::ge),
        Operator::Add => compute(|left, right| left + right),
        Operator::Subtract => compute(|left, right| left - right),
        Operator::Multiply => compute(|left, right| left * right),
        Operator::Divide => compute(|left, right| left / right),
        Operator::Remainder => compute(|left, right| left % right),
    }
}
