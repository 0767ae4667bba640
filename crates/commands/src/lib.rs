//! The command table, and the commands that act on data.
//!
//! Internal to Lastwrite: this interface may change in any release.
