//! Outcomes as terminal text, JSON and JUnit.
//!
//! Internal to Lastwrite: this interface may change in any release.
