pub mod operator;
pub mod project;
