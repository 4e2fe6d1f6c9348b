//! Links, routes, Open vSwitch and limits, as far as namespaces allow.

mod agent;
mod bonds;
mod expect;
mod limits;
mod ovs;
mod routes;
