//! One evaluator for the code of Terraform, OpenTofu and Terragrunt. It runs no program and calls no provider.
//!
//! It works out as much of each expression as the repository tells, and notes the files and folders that the results
//! name. Where a path does not work out, it notes that the root is open.

mod files;
mod functions;
mod paths;
mod value;

use std::{collections::HashMap, rc::Rc};

use self::{paths::Noted, value::MOST_CHOICES};
use crate::{
    domain::{base::RepoPath, terraform::OpenReason},
    hcl::{Call, Conditional, Expr, For, ForOutput, Operator, Step, Traversal},
};

pub use self::{
    files::{Entry, Files, Observations},
    functions::{abspath, merge},
    paths::{Inputs, Opened, Place, Use, absolute, locate},
    value::{ANY_WORKSPACE, CHECKOUT, Fields, UNKNOWN, Value},
};

/// These bound the time, the stack and the memory that one root can take. Past any of them, the root is open.
const MOST_STEPS: usize = 10_000_000;
const DEEPEST_EVALUATION: usize = 1000;
const DEEPEST_VALUE: usize = 100;
const LARGEST_VALUE: usize = 2_000_000;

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
    noted: HashMap<Noted, Value>,
}

/// What gives names their meaning: a Terraform module, or one of Terragrunt's files.
pub trait Scope {
    /// The module's directory or the file, for messages.
    fn place(&self) -> &RepoPath;

    /// The directories that a relative path may start from.
    fn dirs(&self) -> &[RepoPath];

    /// The value of a reference such as `local.a.b`, and how many of its names that has used up.
    fn reference(&self, evaluator: &mut Evaluator<'_>, names: &[&str]) -> (Value, usize);

    /// `None` for a function that is not this scope's own.
    fn call(&self, evaluator: &mut Evaluator<'_>, name: &str, args: &[Value]) -> Option<Value>;
}

/// A scope, with the names that loops and templates add to it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub scope: &'a dyn Scope,
    bindings: &'a [(&'a str, Value)],
    outer: Option<&'a Context<'a>>,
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
        let (inputs, noted) = (Inputs::default(), HashMap::new());
        Self { files, inputs, root, steps_left: MOST_STEPS, depth: 0, is_unreached: false, noted }
    }

    pub fn mark_open(&mut self, reason: OpenReason) {
        // A program can only read more files. Any other reason can also hide modules, so it says more.
        let says_more = |known: &OpenReason| known.is_a_program() && !reason.is_a_program();
        if !self.is_unreached && self.inputs.open.as_ref().is_none_or(says_more) {
            self.inputs.open = Some(reason);
        }
    }

    /// Runs `work` on code that the engine reaches only if `is_reached`.
    pub fn reached_if<T>(&mut self, is_reached: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        self.with_unreached(self.is_unreached || !is_reached, work)
    }

    /// Runs `work` on a declaration. That is worked out only once, so the place of its first use must not matter.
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

    /// Whether the limits leave room for `steps` more.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(steps);
        let has_room = self.steps_left > 0 && self.depth < DEEPEST_EVALUATION;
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
        if value.depth() > DEEPEST_VALUE || value.size() > LARGEST_VALUE {
            return self.give_up_on(&[value], context);
        }
        value
    }

    /// Nothing tells what becomes of these values, so each may be read as a path.
    fn give_up_on(&mut self, values: &[Value], context: Context<'_>) -> Value {
        values.iter().for_each(|value| self.note(value, Use::Value, context.scope));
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
        if combinations > MOST_CHOICES {
            self.give_up_on(args, context);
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
        if is_decided { first.beside(others) } else { Value::any_of([first].into_iter().chain(others)) }
    }

    fn template(&mut self, parts: &[Expr], context: Context<'_>) -> Value {
        let parts = self.all(parts, context);
        self.for_each_choice(&parts, context, |this, parts| {
            if parts.contains(&Value::Error) {
                return Value::Error;
            }
            match this.spend(parts.iter().filter(|part| part.depth() == 0).map(Value::size).sum()) {
                true => Value::text(parts.iter().map(Value::interpolated).collect::<Vec<_>>().concat()),
                false => Value::Unknown,
            }
        })
    }

    fn object(&mut self, fields: &[(Expr, Expr)], context: Context<'_>) -> Value {
        let pairs = fields.iter().map(|(key, value)| (self.evaluate(key, context), self.evaluate(value, context)));
        let pairs: Vec<_> = pairs.collect();
        self.map_of(pairs, context)
    }

    /// A key that is unknown may replace any field.
    fn map_of(&mut self, pairs: Vec<(Value, Value)>, context: Context<'_>) -> Value {
        let fields: Option<Vec<_>> =
            pairs.iter().map(|(key, value)| Some((key.known_text()?, value.clone()))).collect();
        fields.map_or_else(
            || self.give_up_on(&pairs.into_iter().flat_map(<[Value; 2]>::from).collect::<Vec<_>>(), context),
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
                    this.give_up_on(&args[..1], context);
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
            (Value::Unknown | Value::Error, _) => return self.give_up_on(std::slice::from_ref(value), context),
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
        self.note(&other, Use::Mention, context.scope);
        taken.beside([other])
    }

    fn for_each(&mut self, each: &For, context: Context<'_>) -> Value {
        let collection = self.evaluate(&each.collection, context);
        self.for_each_choice(&[collection], context, |this, collection| {
            let Some(entries) = collection[0].entries() else {
                this.iteration(each, (Value::Unknown, Value::Unknown), context);
                return this.give_up_on(collection, context);
            };
            let iterations: Vec<_> = entries.into_iter().map(|entry| this.iteration(each, entry, context)).collect();
            let Some(iterations) = iterations.iter().cloned().collect::<Option<Vec<_>>>() else {
                let known: Vec<_> = iterations.into_iter().flatten().flatten().map(|(_, value)| value).collect();
                return this.give_up_on(&known, context);
            };
            let pairs = iterations.into_iter().flatten();
            match each.output {
                ForOutput::List(_) => Value::list(pairs.map(|(_, item)| item)),
                ForOutput::Object { groups: false, .. } => this.map_of(pairs.collect(), context),
                ForOutput::Object { groups: true, .. } => this.map_of(grouped(pairs), context),
            }
        })
    }

    /// The key and value that one item gives, if any. The outer `None` means that only the engine can tell.
    fn iteration(
        &mut self,
        each: &For,
        (key, value): (Value, Value),
        context: Context<'_>,
    ) -> Option<Option<(Value, Value)>> {
        let is_unknown = key == Value::Unknown && value == Value::Unknown;
        let bindings = [(&*each.value_name, value), (each.key_name.as_deref().unwrap_or_default(), key)];
        let context = context.with(&bindings);
        let is_kept =
            each.condition.as_ref().map_or(Some(true), |condition| self.evaluate(condition, context).as_bool());
        let pair = match &each.output {
            _ if is_kept == Some(false) => return Some(None),
            ForOutput::List(item) => (Value::Null, self.evaluate(item, context)),
            ForOutput::Object { key, value, .. } => (self.evaluate(key, context), self.evaluate(value, context)),
        };
        if is_kept.is_none() || is_unknown {
            self.give_up_on(&<[Value; 2]>::from(pair), context);
            return None;
        }
        Some(Some(pair))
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
                None => args.push(self.give_up_on(&[last], context)),
            }
        }
        self.for_each_choice(&args, context, |this, args| {
            let own = context.scope.call(this, &call.name, args);
            let result = own.or_else(|| this.built_in(&call.name, args, context));
            result.unwrap_or_else(|| this.give_up_on(args, context))
        })
    }
}

/// Gives each key the list of its values.
fn grouped(pairs: impl Iterator<Item = (Value, Value)>) -> Vec<(Value, Value)> {
    let mut groups: HashMap<Option<Rc<str>>, Vec<Value>> = HashMap::new();
    pairs.for_each(|(key, value)| groups.entry(key.known_text()).or_default().push(value));
    groups.into_iter().map(|(key, values)| (key.map_or(Value::Unknown, Value::Text), Value::list(values))).collect()
}

/// `None` if the result is unknown.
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
