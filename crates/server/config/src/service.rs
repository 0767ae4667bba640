//! The settings of a server that runs as a service.

/// Who is told when the server is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supervision {
    No,
    /// Nobody is told.
    Upstart,
    Systemd,
    Auto,
}

/// Permission bits, which are written in octal. Zero leaves them to the umask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileMode(pub u32);
