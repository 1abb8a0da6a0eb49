//! Model judges: the operator with each back end, then the default funnel around it.

mod funnel;
mod operator;
mod repairs;
mod server;
