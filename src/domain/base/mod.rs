//! Small values that every other layer uses: ids, names, paths, digests and versions.

mod branch_position;
mod digest;
mod environment_name;
mod ids;
mod lfs;
mod names;
mod path;
mod shared_map;
mod stage;
mod subject_id;
mod team;
mod text;
mod tree;
mod version;

pub use self::{
    branch_position::*, digest::*, environment_name::*, ids::*, lfs::*, names::*, path::*, shared_map::*, stage::*,
    subject_id::*, team::*, text::*, tree::*, version::*,
};
