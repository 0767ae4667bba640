//! The audit, fed with histories and events that the tests make up.

mod causes;
mod collections;
mod failovers;
mod links;
mod promises;
mod rig;
mod sentinels;
mod snapshots;
mod verdict;
