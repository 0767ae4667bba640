//! The RESP2, RESP3 and inline wire formats.
//!
//! Internal to Lastwrite: this interface may change in any release.
