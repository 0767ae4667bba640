//! Says which acknowledged writes a Redis deployment loses when it fails, and why.
