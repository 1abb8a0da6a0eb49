//! End-to-end tests: the real binary on real git repositories, test runners and loopback servers.

mod accidents;
mod architecture;
mod bucket;
mod cluster;
mod curation;
mod engine;
mod environments;
mod eval;
mod fair;
mod faults;
mod forge;
#[cfg(feature = "polars")]
mod frames;
mod funnel;
mod gates;
mod growth;
mod images;
mod judges;
mod kills;
mod merge;
mod mining;
mod projects;
mod publish;
mod pytest_runner;
mod reference;
mod releases;
mod repositories;
mod reward_sets;
mod runners;
mod sample;
mod sql;
mod store;
mod support;
mod validated_rules;
mod validation;
mod waves;
