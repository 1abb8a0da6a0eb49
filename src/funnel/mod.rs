//! From git history to instances: the sources and operators of the default pipeline.

mod fair;
mod forge;
pub mod judge;
pub mod mine;
pub mod validate;

pub use self::forge::check_github_token;
use crate::engine::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    for register in
        [mine::register, forge::register, judge::register, validate::register, fair::register]
    {
        register(registry);
    }
}
