//! Model judges: the operator with each back end, then the default funnel around it.

pub mod funnel;
mod operator;
mod repairs;
pub mod server;
