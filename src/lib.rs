#![allow(dead_code)]

mod error;
mod eval;
mod forge;
mod judge;
mod layout;
mod mine;
mod pipeline;
mod publish;
mod table;
mod testbed;
mod text;
