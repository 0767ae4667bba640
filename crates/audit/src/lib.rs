//! The verdict on a run, the ledger that explains it, and the checkers.
//!
//! Internal to Lastwrite: this interface may change in any release.
