//! Model judges: the operator with each back end, then the default funnel around it.

pub mod funnel;
mod operator;
mod providers;
mod repairs;
pub mod server;
