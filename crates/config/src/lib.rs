//! The directives of redis.conf, flags and CONFIG.
//!
//! Internal to Lastwrite: this interface may change in any release.

/// The settings of one node.
pub struct Config;
