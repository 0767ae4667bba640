//! RDB files, AOF files and the AOF manifest.
//!
//! Internal to Lastwrite: this interface may change in any release.
