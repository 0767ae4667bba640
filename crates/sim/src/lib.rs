//! The simulated world: links, disks, clocks and crashes.
//!
//! Internal to Lastwrite: this interface may change in any release.
