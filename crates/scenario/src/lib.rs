//! The scenario format, workloads, the step driver and the clients' history.
//!
//! Internal to Lastwrite: this interface may change in any release.
