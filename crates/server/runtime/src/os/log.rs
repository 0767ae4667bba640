//! Where the log goes.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use lastwrite_base::{Level, LogLine};
use lastwrite_config::Config;

use super::with_context;

#[derive(Clone)]
pub(super) struct Log {
    file: Option<PathBuf>,
    time_zone: TimeZone,
    is_sentinel: bool,
}

impl Log {
    pub(super) fn open(config: &Config) -> io::Result<Self> {
        let file = config.logfile.as_ref().map(|path| config.dir.join(path));
        if let Some(path) = &file {
            let what = format!("Can't open the log file '{}'", path.display());
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|it| with_context(&it, what))?;
        }
        Ok(Self { file, time_zone: TimeZone::system(), is_sentinel: config.sentinel.is_some() })
    }

    pub(super) fn write(&self, line: &LogLine) {
        let role = if line.as_replica { 'S' } else { 'M' };
        let role = if self.is_sentinel { 'X' } else { role };
        let time = Timestamp::from_millisecond(line.at.0).unwrap_or_default();
        let time = self.time_zone.to_datetime(time).strftime("%d %b %Y %H:%M:%S%.3f");
        let mark = match line.level {
            Level::Verbose => '-',
            Level::Notice => '*',
            Level::Warning => '#',
        };
        let text = format!("{}:{role} {time} {mark} {}\n", std::process::id(), line.text);
        // A log that nobody reads any more is no reason to stop serving.
        let _ = match &self.file {
            // It is opened for each line, so that it can be rotated without a signal.
            Some(path) => (File::options().create(true).append(true).open(path))
                .and_then(|mut file| file.write_all(text.as_bytes())),
            None => io::stdout().write_all(text.as_bytes()),
        };
    }
}
