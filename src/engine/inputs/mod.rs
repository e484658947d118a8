//! Reading a root's inputs in a run's folder: its code ([`source`], [`declarations`]), its downloaded [`modules`], and
//! the values of its variables ([`values`], [`root_values`]).

pub mod declarations;
pub mod modules;
pub mod root_values;
pub mod source;
pub mod values;
